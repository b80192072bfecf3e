#pragma once

#include "dataplane/frames/low_memory.hpp"
#include "dataplane/kernel/offloads.hpp"

// The tap device that stands for a DPDK port in the kernel. Its fd does not block, and each packet
// has Offloads before it.
namespace xb::dataplane {

// Hands frames to the stack.
class TapOutlet final : public Outlet {
 public:
  explicit TapOutlet(SharedFd tap) : tap_(std::move(tap)) {}

  void send(std::span<const Parcel> batch, QueueCounters& counters) override;

 private:
  SharedFd tap_;
  Parts parts_;
};

// Yields what the stack sends.
class TapQueue final : public RxQueue {
 public:
  static Result<std::unique_ptr<TapQueue>> create(SharedFd tap);
  TapQueue(SharedFd tap, LowMemory buffers) : tap_(std::move(tap)), buffers_(std::move(buffers)) {}

  void receive(Burst& burst) override;
  void release(Burst& /*burst*/, FrameSet /*spent*/) override {}
  Wakeup prepare_to_sleep() override;

 private:
  SharedFd tap_;
  LowMemory buffers_;
  u32 polls_to_skip_ = 0;
  bool deleted_ = false;
};

}  // namespace xb::dataplane
