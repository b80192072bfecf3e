#pragma once

#include "runtime/execution.hpp"
#include "runtime/xdp_frame.hpp"

// The loops that are compiled together with a program. Stored objects have these layouts built in.
namespace xb::runtime {

// How many lookups that depend on one another a scout can prefetch for.
constexpr u32 kMostScoutRounds = 3;
// In place of a round: the first, which then takes the key to be absent from its hash map, as in a
// flood of new flows, and prefetches for the next lookup too.
constexpr u32 kRoundForNewKeys = 16;

// A bit for each frame of a burst.
using FrameSet = u64;

// Frames of one queue, each in one buffer, and what the program made of them.
struct Burst {
  struct Received {
    u32 data, data_end;
  };
  // In place of XDP_REDIRECT, unless that goes straight to a device.
  static constexpr u8 kDetour = XDP_REDIRECT + 1;

  u32 count = 0;
  u32 ifindex = 0;
  u32 queue_index = 0;
  u32 mtu = 0;
  const Network* network = nullptr;
  u32 network_id = 0;
  FrameSet resized_frames = 0;
  alignas(64) u8 verdicts[kBurstSize] = {};
  Received received[kBurstSize];
  u32 buffer_ends[kBurstSize];
  Received resized[kBurstSize];  // For `resized_frames`, with the next.
  u32 metadata_starts[kBurstSize];
  u64 devices[kBurstSize] = {};  // For XDP_REDIRECT: a device_key.
  Redirect detours[kBurstSize];  // For kDetour.
  Hints hints;

  // Sets what all of its frames have in common.
  XB_INLINE void describe_queue(XdpFrame& frame) const {
    frame.md.ingress_ifindex = ifindex;
    frame.md.rx_queue_index = queue_index;
    frame.mtu = mtu;
    frame.network = network;
  }
};

constexpr u64 device_key(u32 network_id, u32 ifindex) { return u64{network_id} << 32 | ifindex; }

// Runs `program` on each frame in turn. The compiler makes copies with the program built in.
using BurstFunction = void (*)(Execution*, Burst*, Function program);
extern "C" void xb_run_burst(Execution* execution, Burst* burst, Function program);

// Follows each frame past `round` lookups that may miss the cache, and prefetches for the next. It
// changes only hints. Between asking for memory and reading it, it calls `meanwhile(argument)`,
// once. Returns whether a further round could find more.
using ScoutFunction = bool (*)(Execution*, Burst*, u32 round, void (*meanwhile)(void*),
                               void* argument);
// The frame as it was received.
extern "C" void xb_describe_frame(Execution* execution, const Burst* burst, u64 index,
                                  XdpFrame* frame);

// For test runs: a program that runs on `count` contexts, at least one, that lie `stride` bytes
// apart, and writes each result to `verdicts`. It stops after a redirect, whose target the
// Execution holds only until the next run, and returns how many it has done.
using RepeatFunction = u32 (*)(Execution*, void* first_context, u64 stride, u32 count,
                               u32* verdicts);

}  // namespace xb::runtime
