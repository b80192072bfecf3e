#pragma once

#include <atomic>

#include "runtime/execution.hpp"

namespace xb::runtime {

// Run-time statistics (BPF_ENABLE_STATS), in memory that the broker and the dataplane share.
// Whoever starts a program counts it here while `enabled` is set.
struct RunStats {
  struct Counters {
    std::atomic<u64> runs;
    std::atomic<u64> nanoseconds;
  };
  alignas(64) std::atomic<bool> enabled;
  alignas(64) Counters programs[kMaxObjects];

  void count(u32 program_id, u64 runs, u64 nanoseconds) {
    programs[program_id % kMaxObjects].runs += runs;
    programs[program_id % kMaxObjects].nanoseconds += nanoseconds;
  }
};

}  // namespace xb::runtime
