#pragma once

#include "base/linux_bpf.hpp"
#include "base/wire.hpp"
#include "runtime/xdp_frame.hpp"

// BPF_PROG_TEST_RUN. The broker has checked each job as the kernel would.
namespace xb::protocol {

// The kernel builds a test frame in one page, whose end it keeps for itself, and in fragments of a
// page each.
constexpr u32 kTestPageRoom = kPageSize - 320;
constexpr u32 kMaxTestFragmentBytes = runtime::kMaxFragments * kPageSize;

// Opens a lane: `channel` then carries one TestJob at a time, each answered with a TestOutcome.
// Shutting it down ends the lane, and the job on it with EINTR.
struct TestRun {
  SharedFd channel;
  XB_WIRE_FIELDS(channel)
};

// Here `data` is the size of the metadata, and `data_end` that of the linear part with it.
struct XdpTestContext {
  xdp_md md{};
};

struct SkbTestContext {
  __sk_buff md{};  // Here `data_end` is the size of the linear part, with the Ethernet header.
  u32 program_type = 0;
  bool checks_checksum = false;
};

using TestContext = std::variant<XdpTestContext, SkbTestContext>;

struct TestJob {
  u32 program_id = 0;
  u32 repeat = 1;
  u32 cpu = 0;
  u64 network_id = 0;  // 0 while no namespace is mirrored.
  u32 mtu = 0;
  TestContext context;
  Bytes frame;
  XB_WIRE_FIELDS(program_id, repeat, cpu, network_id, mtu, context, frame)
};

struct TestOutcome {
  u32 return_value = 0;
  u32 mean_nanoseconds = 0;
  TestContext context;
  Bytes frame;
  XB_WIRE_FIELDS(return_value, mean_nanoseconds, context, frame)
};

// Whether programs of this type see the Ethernet header, or start behind it.
constexpr bool starts_at_link_layer(u32 program_type) {
  return program_type == BPF_PROG_TYPE_SCHED_CLS || program_type == BPF_PROG_TYPE_SCHED_ACT;
}

}  // namespace xb::protocol
