#include "broker/containers/oci_state.hpp"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/types.hpp"
#include "oci/identity.hpp"

namespace xb::broker {
namespace {

constexpr size_t kMaxContainerName = 255;

bool is_container_name(const std::string& name) {
  return !name.empty() && name.size() <= kMaxContainerName &&
         std::none_of(name.begin(), name.end(), [](u8 c) { return c < ' '; });
}

}  // namespace

Result<OciState> parse_oci_state(std::string_view text) {
  using Document = nlohmann::json;
  const Document state = Document::parse(text, nullptr, false);
  if (state.is_discarded()) return fail(EAGAIN, "the state is not JSON");
  try {
    const auto fds = state.at("fds").get<std::vector<std::string>>();
    const auto listener = std::find(fds.begin(), fds.end(), "seccompFd");
    if (listener == fds.end()) return fail(EINVAL, "the state names no seccompFd");

    const Document& pid = state.at("pid");
    if (!pid.is_number_unsigned() || pid == 0 ||
        pid.get<u64>() > std::numeric_limits<pid_t>::max()) {
      return fail(EINVAL, "the state has no valid pid");
    }
    const auto annotations = state.value("/state/annotations"_json_pointer, oci::Annotations());
    std::string name = oci::may_be_pod(annotations) ? "" : state.value("metadata", "");
    if (name.empty()) name = state.at("state").at("id").get<std::string>();
    if (!is_container_name(name)) return fail(EINVAL, "the state has no valid name");
    return OciState{name, pid.get<pid_t>(), static_cast<size_t>(listener - fds.begin()),
                    state.value("/state/bundle"_json_pointer, ""), annotations};
  } catch (const Document::exception& error) {
    return fail(EINVAL, "the state is malformed: {}", error.what());
  }
}

}  // namespace xb::broker
