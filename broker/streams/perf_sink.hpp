#pragma once

#include <optional>

#include "base/shared_memory.hpp"
#include "base/wire.hpp"

namespace xb::broker {

// Writes samples to clients' perf events. Those are the kernel's own, so their buffers, wake-ups,
// ioctls and counts of lost samples need no emulation; but only a BPF program can write to one, on
// the event's CPU. We test-run a small one of our own there.
class PerfSink {
 public:
  // A perf event array in the kernel.
  static Result<Fd> create_events(u32 count);
  static Result<PerfSink> create(SharedFd events);

  [[nodiscard]] const SharedFd& events() const { return events_; }
  // Returns the event's CPU, if it has one.
  Result<std::optional<u32>> set_event(u32 index, const Fd& event) const;
  Result<> clear_event(u32 index) const;

  // Samples wait for flush(), or until the batch is full. `sample` is shorter than 64 KiB.
  void write(u32 index, u32 cpu, ByteView sample);
  void flush();

 private:
  SharedFd events_;
  Fd writer_;
  Fd prober_;
  Mapping batch_;
  u32 batch_cpu_ = 0;
  u32 batch_count_ = 0;
  u32 batch_size_ = 0;
};

}  // namespace xb::broker
