#pragma once

#include <mutex>

#include "base/shared_memory.hpp"
#include "broker/objects/object.hpp"

namespace xb::broker {

// Programs' run counts and times. The dataplane keeps them while an fd from BPF_ENABLE_STATS is
// open, or the host's kernel.bpf_stats_enabled is set.
class RunStatistics {
 public:
  struct Totals {
    u64 runs = 0;
    u64 nanoseconds = 0;
  };

  explicit RunStatistics(Broker& broker) : broker_(broker) {}

  // Returns the predecessor's handles, which the caller holds until Handles does.
  Result<std::vector<std::shared_ptr<Object>>> start();
  void resync();

  // An object that keeps statistics on while it lives.
  Result<std::shared_ptr<Object>> enable();

  [[nodiscard]] Totals totals(u32 program_id) const;
  void reset(u32 program_id);

 private:
  class Handle;
  void count_handles(int change);

  Broker& broker_;
  SharedFd memory_;
  Mapping counters_;
  std::mutex mutex_;
  int handles_ = 0;
};

}  // namespace xb::broker
