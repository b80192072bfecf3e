#pragma once

#include <xdp/xsk.h>

#include "base/shared_memory.hpp"
#include "dataplane/af_xdp/frame_pool.hpp"
#include "dataplane/workers/wiring.hpp"

namespace xb::dataplane {

// One AF_XDP socket, with its four rings.
class XskQueue final : public RxQueue, public Outlet {
 public:
  // It copies its counters to `saved_counters` after each burst.
  XskQueue(FramePool& pool, u16 borrower, u32 rx_ring_size, QueueCounters& saved_counters)
      : pool_(pool),
        saved_counters_(saved_counters),
        borrower_(borrower),
        rx_ring_size_(rx_ring_size) {
    counters = saved_counters;
  }

  // These are for while no worker uses the queue.
  Result<> map(SharedFd socket);
  // Corrects the ledger for an earlier dataplane that ended at any point, and goes on from there.
  void resume();
  void refill();
  void configure(const protocol::XskConfig& config) {
    binding_ = config.binding;
    has_tag_prefixes_ = config.has_tag_prefixes;
  }
  // Sends what waits in the TX ring, as far as the device takes it.
  void finish();

  [[nodiscard]] bool is_open() const { return socket_ != nullptr; }
  // The kernel unbinds a socket for good when its interface leaves the namespace.
  [[nodiscard]] bool is_bound() const;
  // The frames that the kernel could not give us.
  [[nodiscard]] QueueCounters missed() const;

  void receive(Burst& burst) override;
  void release(Burst& burst, FrameSet spent) override;
  Wakeup prepare_to_sleep() override;
  void send(std::span<const Parcel> batch, QueueCounters& origin) override;
  bool take(Burst& burst, FrameSet frames, QueueCounters& origin) override;

 private:
  void drive_reception();
  void wake_driver() const;
  void read_frame(u32& index, Burst& burst);
  void read_fragments(u32& index, Burst& burst);
  void submit(u32 parts, QueueCounters& origin);
  [[nodiscard]] XB_INLINE Ledger::Loan loan(Ledger::Purpose purpose, u32 position) const {
    return {.position = position, .borrower = borrower_, .purpose = purpose};
  }
  u32 count_loans(Ledger::Purpose purpose, const xsk_ring_prod& out, std::span<const u64> back);
  std::optional<DropCause> enqueue(Packet& packet);
  void enqueue_part(u32 offset, u32 size, bool last);
  void kick(QueueCounters& origin);
  void reap_completions();
  [[nodiscard]] bool has_unsent() const;

  FramePool& pool_;
  QueueCounters& saved_counters_;
  bool has_unsaved_counts_ = false;
  u16 borrower_;
  u32 rx_ring_size_;
  u32 posted_ = 0;     // Chunks in the fill and RX rings.
  u32 in_flight_ = 0;  // Chunks in the TX and completion rings.
  protocol::XskBinding binding_;
  bool has_tag_prefixes_ = false;
  u32 empty_polls_ = 0;  // Since the last frame.
  xsk_ring_cons rx_{};
  xsk_ring_prod fill_{};
  xsk_ring_prod tx_{};
  xsk_ring_cons completion_{};
  SharedFd socket_;
  std::vector<Mapping> rings_;
};

}  // namespace xb::dataplane
