#pragma once

#include "dataplane/af_xdp/pool_memory.hpp"
#include "runtime/inline.hpp"

namespace xb::dataplane {

// Buffers for the AF_XDP sockets of one worker. Each of those sockets registers all of this memory,
// so a frame moves from one to another without a copy. A chunk is known by its offset.
class FramePool {
 public:
  static constexpr u32 kChunkSize = protocol::kXskChunkSize;

  // It starts without chunks.
  explicit FramePool(std::shared_ptr<PoolMemory> memory)
      : address_(memory->address()), loans_(memory->loans()), memory_(std::move(memory)) {
    free_.reserve(loans_.size());
  }

  [[nodiscard]] const std::shared_ptr<PoolMemory>& memory() const { return memory_; }
  [[nodiscard]] XB_INLINE u32 address_of(u64 offset) const { return address_ + offset; }
  [[nodiscard]] XB_INLINE u32 offset_of(u32 address) const { return address - address_; }

  // The rest is for the worker's thread. An offset may point anywhere into its chunk.
  [[nodiscard]] XB_INLINE u32 available() const { return free_.size(); }
  XB_INLINE u32 take() {
    const u32 offset = free_.back();
    free_.pop_back();
    return offset;
  }
  XB_INLINE void put(u32 offset) { free_.push_back(offset - offset % kChunkSize); }

  XB_INLINE void lend(u32 offset, Ledger::Loan loan) { loans_[offset / kChunkSize] = loan; }
  XB_INLINE void end_loan(u32 offset) { lend(offset, {}); }

  // Of a socket that the kernel no longer uses.
  void reclaim_from(u32 borrower) {
    for (u32 chunk = 0; chunk < loans_.size(); ++chunk) {
      const Ledger::Loan loan = loans_[chunk];
      if (loan.purpose == Ledger::Purpose::none || loan.borrower != borrower) continue;
      end_loan(chunk * kChunkSize);
      put(chunk * kChunkSize);
    }
  }

 private:
  u32 address_;
  std::span<Ledger::Loan> loans_;
  std::vector<u32> free_;
  std::shared_ptr<PoolMemory> memory_;
};

}  // namespace xb::dataplane
