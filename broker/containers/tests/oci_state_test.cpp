#include "broker/containers/oci_state.hpp"
#include "base/versions/catch.hpp"

namespace xb::broker {
namespace {

TEST_CASE("an OCI state names the container, its process and the listener") {
  const OciState state =
      parse_oci_state(R"({"fds": ["other", "seccompFd"], "pid": 42, "state": {"id": "web"}})")
          .value();
  CHECK(state.name == "web");
  CHECK(state.process == 42);
  CHECK(state.listener_index == 1);
  CHECK(parse_oci_state(R"({"fds": ["seccompFd"], "pid": 1, "metadata": "lb"})")->name == "lb");
}

TEST_CASE("an OCI state that is cut short may yet grow, and a wrong one is refused") {
  CHECK(parse_oci_state(R"({"fds": ["secc)").error().code == EAGAIN);
  const char* wrong = GENERATE("[]", R"({"fds": [], "pid": 1, "metadata": "a"})",
                               R"({"fds": [1], "pid": 1, "metadata": "a"})",
                               R"({"fds": ["seccompFd"], "pid": -1, "metadata": "a"})",
                               R"({"fds": ["seccompFd"], "pid": 4294967297, "metadata": "a"})",
                               R"({"fds": ["seccompFd"], "pid": 1, "metadata": "a\nb"})",
                               R"({"fds": ["seccompFd"], "pid": 1})");
  CHECK(parse_oci_state(wrong).error().code == EINVAL);
}

}  // namespace
}  // namespace xb::broker
