#pragma once

#include "dataplane/frames/low_memory.hpp"
#include "protocol/ports.hpp"
#include "runtime/inline.hpp"

namespace xb::dataplane {

// Buffers for the AF_XDP sockets of one worker. Each of those sockets registers all of this memory,
// so a frame moves from one to another without a copy. A chunk is known by its offset.
class FramePool {
 public:
  static constexpr u32 kChunkSize = protocol::kXskChunkSize;

  static Result<std::unique_ptr<FramePool>> create(u32 chunks, u32 numa_node);
  FramePool(SharedFd file, LowMemory memory);

  [[nodiscard]] const SharedFd& file() const { return file_; }
  [[nodiscard]] u32 size() const { return memory_.size(); }
  [[nodiscard]] XB_INLINE u32 address_of(u64 offset) const { return memory_.address() + offset; }
  [[nodiscard]] XB_INLINE u32 offset_of(u32 address) const { return address - memory_.address(); }

  // The rest is for the worker's thread. An offset may point anywhere into its chunk.
  [[nodiscard]] XB_INLINE u32 available() const { return free_.size(); }
  XB_INLINE u32 take() {
    const u32 offset = free_.back();
    free_.pop_back();
    return offset;
  }
  XB_INLINE void put(u32 offset) { free_.push_back(offset - offset % kChunkSize); }

  // The kernel tells nothing of the chunks in a socket that closes, so we note where each one is.
  XB_INLINE void lend(u32 offset, const void* socket) { borrowers_[offset / kChunkSize] = socket; }
  XB_INLINE void end_loan(u32 offset) { lend(offset, nullptr); }
  void reclaim_from(const void* socket);
  void write_off(const void* socket);

 private:
  SharedFd file_;
  LowMemory memory_;
  std::vector<u32> free_;
  std::vector<const void*> borrowers_;
};

}  // namespace xb::dataplane
