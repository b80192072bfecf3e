#pragma once

#include "base/shared_memory.hpp"
#include "broker/objects/object.hpp"
#include "protocol/objects.hpp"

namespace xb::broker {

// Programs' run counts and times. The dataplane keeps them while an fd from BPF_ENABLE_STATS is
// open, or the host's kernel.bpf_stats_enabled is set.
class RunStatistics {
 public:
  struct Totals {
    u64 runs = 0;
    u64 nanoseconds = 0;
  };

  // An object that keeps statistics on while it lives.
  class Handle;

  // It comes before any Handle.
  Result<> restore(Vault& vault);
  [[nodiscard]] protocol::LoadRunStats load_request() const { return {memory_}; }
  [[noreturn]] void follow_sysctl_forever();

  [[nodiscard]] Totals totals(u32 program_id) const;
  void reset(u32 program_id);

 private:
  void count_handles(int change);

  SharedFd memory_;
  Mapping counters_;
  Mutex mutex_{Rank::table};
  int handles_ = 0;
};

class RunStatistics::Handle : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::stats;

  struct Record {
    static constexpr RecordType kType{"statistics-handle", 1};
    u32 id = 0;
    XB_WIRE_FIELDS(id)
  };

  Handle(const Identity& identity, Record /*record*/, RunStatistics& statistics)
      : Object(identity), statistics_(statistics) {
    statistics_.count_handles(1);
  }
  ~Handle() override { statistics_.count_handles(-1); }

  [[nodiscard]] Record record() const { return {id()}; }
  [[nodiscard]] std::string fdinfo() const override { return {}; }

 private:
  RunStatistics& statistics_;
};

}  // namespace xb::broker
