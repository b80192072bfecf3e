// A caller can do with the kernel's hooks just what its own capabilities allow.
#include <linux/capability.h>

#include "compat-tests/kernel/fixture.hpp"

namespace compat {

TEST_CASE("loading takes the capabilities of the program's type") {
  const auto load_as = [](u32 type, std::initializer_list<int> capabilities) {
    Outcome outcome;
    with_capabilities(capabilities, [&] { outcome = load_program(returning(0), {.type = type}); });
    return outcome;
  };
  CHECK_THAT(load_as(BPF_PROG_TYPE_SCHED_CLS, {CAP_BPF}), FailsWith(EPERM));
  CHECK_THAT(load_as(BPF_PROG_TYPE_SCHED_CLS, {CAP_NET_ADMIN}), FailsWith(EPERM));
  CHECK_THAT(load_as(BPF_PROG_TYPE_SCHED_CLS, {CAP_BPF, CAP_NET_ADMIN}), Succeeds());
  CHECK_THAT(load_as(BPF_PROG_TYPE_RAW_TRACEPOINT, {CAP_BPF, CAP_NET_ADMIN}), FailsWith(EPERM));
  CHECK_THAT(load_as(BPF_PROG_TYPE_RAW_TRACEPOINT, {CAP_BPF, CAP_PERFMON}), Succeeds());
}

TEST_CASE_METHOD(Hooks, "the kernel's objects are out of sight without CAP_SYS_ADMIN") {
  NEEDS_TCX();
  const Handle link = link_tc(load_tc(), v0);
  const auto info = info_of<bpf_link_info>(link);
  with_capabilities({CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON}, [&] {
    CHECK_THAT(open_by_id(BPF_LINK_GET_FD_BY_ID, info.id), FailsWith(EPERM));
    CHECK_THAT(open_by_id(BPF_PROG_GET_FD_BY_ID, info.prog_id), FailsWith(EPERM));
    abi::Attr attr{};
    CHECK_THAT(bpf(BPF_PROG_GET_NEXT_ID, attr), FailsWith(EPERM));
  });
}

TEST_CASE_METHOD(Hooks, "asking what is on a hook takes CAP_NET_ADMIN") {
  NEEDS_TCX();
  with_capabilities({CAP_BPF}, [&] {
    abi::Attr attr{};
    attr.classic.query = {.target_fd = static_cast<u32>(v0), .attach_type = abi::kAttachTcxIngress};
    CHECK_THAT(bpf(BPF_PROG_QUERY, attr), FailsWith(EPERM));
  });
}

TEST_CASE("an AF_XDP socket takes CAP_NET_RAW") {
  with_capabilities({CAP_BPF, CAP_NET_ADMIN},
                    [] { CHECK_THAT(Handle(::socket(AF_XDP, SOCK_RAW, 0)), FailsWith(EPERM)); });
  with_capabilities({CAP_NET_RAW},
                    [] { CHECK_THAT(Handle(::socket(AF_XDP, SOCK_RAW, 0)), Succeeds()); });
}

}  // namespace compat
