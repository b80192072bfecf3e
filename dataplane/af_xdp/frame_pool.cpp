#include "dataplane/af_xdp/frame_pool.hpp"

#include <algorithm>

#include "base/shared_memory.hpp"

namespace xb::dataplane {

Result<std::unique_ptr<FramePool>> FramePool::create(u32 chunks, u32 numa_node) {
  const u64 size = u64{chunks} * kChunkSize;
  Fd file = TRY(create_shared_memory("frames", size));
  LowMemory memory = TRY(LowMemory::map(size, {.flags = MAP_SHARED, .fd = file.get()}));
  memory.prefer_node(numa_node);
  // Spares the first frames a page fault each.
  ::madvise(reinterpret_cast<void*>(std::uintptr_t{memory.address()}), size, MADV_POPULATE_WRITE);
  return std::make_unique<FramePool>(share(std::move(file)), std::move(memory));
}

FramePool::FramePool(SharedFd file, LowMemory memory)
    : file_(std::move(file)), memory_(std::move(memory)), borrowers_(size() / kChunkSize) {
  free_.reserve(borrowers_.size());
  for (u32 chunk = borrowers_.size(); chunk-- > 0;) put(chunk * kChunkSize);
}

void FramePool::reclaim_from(const void* socket) {
  for (u32 chunk = 0; chunk < borrowers_.size(); ++chunk) {
    if (borrowers_[chunk] != socket) continue;
    end_loan(chunk * kChunkSize);
    put(chunk * kChunkSize);
  }
}

void FramePool::write_off(const void* socket) {
  std::replace(borrowers_.begin(), borrowers_.end(), socket, static_cast<const void*>(nullptr));
}

}  // namespace xb::dataplane
