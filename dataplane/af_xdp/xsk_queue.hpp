#pragma once

#include <xdp/xsk.h>

#include "base/shared_memory.hpp"
#include "dataplane/af_xdp/frame_pool.hpp"
#include "dataplane/workers/wiring.hpp"

namespace xb::dataplane {

// One AF_XDP socket, with its four rings.
class XskQueue final : public RxQueue, public Outlet {
 public:
  XskQueue(FramePool& pool, u32 rx_ring_size) : pool_(pool), rx_ring_size_(rx_ring_size) {}

  // These are for the control thread, while no worker uses the queue.
  Result<> map(SharedFd socket);
  void set_binding(const protocol::XskBinding& binding) { binding_ = binding; }
  void close();

  [[nodiscard]] bool is_open() const { return socket_ != nullptr; }
  // Adds the frames that the kernel could not give us.
  void add_missed(QueueCounters& total) const;

  void receive(Burst& burst) override;
  void release(Burst& burst, FrameSet spent) override;
  Wakeup prepare_to_sleep() override;
  void send(std::span<const Parcel> batch, QueueCounters& origin) override;
  bool take(Burst& burst, FrameSet frames, QueueCounters& origin) override;

 private:
  void read_frame(u32& index, Burst& burst);
  void read_fragments(u32& index, Burst& burst);
  void submit(u32 parts, QueueCounters& origin);
  void refill();
  std::optional<DropCause> enqueue(Packet& packet);
  void enqueue_part(u32 offset, u32 size, bool last);
  void kick(QueueCounters& origin);
  void reap_completions();
  [[nodiscard]] bool has_unsent() const;

  FramePool& pool_;
  u32 rx_ring_size_;
  u32 posted_ = 0;     // Chunks in the fill and RX rings.
  u32 in_flight_ = 0;  // Chunks in the TX and completion rings.
  protocol::XskBinding binding_;
  xsk_ring_cons rx_{};
  xsk_ring_prod fill_{};
  xsk_ring_prod tx_{};
  xsk_ring_cons completion_{};
  SharedFd socket_;
  std::vector<Mapping> rings_;
};

}  // namespace xb::dataplane
