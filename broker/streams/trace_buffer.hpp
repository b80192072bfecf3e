#pragma once

#include "base/shared_memory.hpp"
#include "broker/common/locks.hpp"
#include "broker/state/vault.hpp"
#include "protocol/objects.hpp"
#include "runtime/streams/ring.hpp"

namespace xb::broker {

// The lines of trace_printk. Each reader gets all that are written while it listens, unless it
// falls behind. While nobody does, the newest wait in the ring.
class TraceBuffer {
 public:
  // Takes over the predecessor's ring, or makes one.
  Result<> restore(Vault& vault);

  [[nodiscard]] const protocol::LoadMap& description() const { return description_; }
  [[nodiscard]] runtime::Ring ring() const { return {memory_.data(), kSize}; }

  // A socket that carries the lines, first those that nobody has read yet.
  Result<Fd> add_reader();

  // Returns whether there were new lines.
  bool pump();
  // Has the next line ring the doorbell.
  void arm() const { ring().bell() = runtime::Bell::on_any_record; }

 private:
  static constexpr u32 kSize = 2 << 20;

  void drop_closed_readers();
  void drop_oldest_lines() const;
  void send_lines() const;
  void send(const std::string& lines) const;

  protocol::LoadMap description_;
  Mapping memory_;
  Mutex mutex_{Rank::streams};
  std::vector<Fd> readers_;
  u64 seen_up_to_ = 0;
};

}  // namespace xb::broker
