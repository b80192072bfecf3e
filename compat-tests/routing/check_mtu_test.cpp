#include "compat-tests/routing/fixture.hpp"

namespace compat {

TEST_CASE_METHOD(Routing, "check_mtu agrees with the kernel at its edges") {
  Transcript transcript;
  ip("link set lo mtu 1300");
  for (const char* program : {"from_xdp", "from_tc"}) {
    const auto observe = [&](routing_call call, size_t frame_size) {
      call.checks_mtu = 1;
      routing_call made = make(call, program, frame_size);
      // Some older kernels clear the length when they fail.
      if (made.result < 0 && !kernel_at_least(6, 13)) made.mtu_or_length = 0;
      transcript.observe(program + (" " + hex(bytes_of(call))), bytes_of(made));
    };
    for (const u32 ifindex : {0U, kB, 999U}) {
      for (const i32 growth : {0, 1, -1, 100, INT32_MIN}) {
        for (const u32 length : {1300U, 1400U, 1401U, UINT32_MAX}) {
          observe({.ifindex = ifindex, .mtu_or_length = length, .growth = growth}, 64);
        }
        for (const size_t frame_size : {1314, 1414}) {
          observe({.ifindex = ifindex, .growth = growth}, frame_size);
        }
      }
    }
    for (const u64 flags : {1, 2}) {
      observe({.flags = flags}, 64);
      observe({.flags = flags, .growth = 1}, 64);
      observe({.flags = flags, .mtu_or_length = 1}, 64);
    }
  }
}

TEST_CASE_METHOD(Routing, "check_mtu follows a change of MTU") {
  const routing_call call = {.ifindex = kA, .mtu_or_length = 1450, .checks_mtu = 1};
  CHECK(make(call).result == BPF_MTU_CHK_RET_SUCCESS);
  ip("link set dev a mtu 1449");
  CHECK(make(call).result == BPF_MTU_CHK_RET_FRAG_NEEDED);
  CHECK(make(call).mtu_or_length == 1449);
  ip("link delete dev a");
  CHECK(make(call).result == -ENODEV);
}

}  // namespace compat
