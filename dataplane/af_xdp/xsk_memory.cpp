#include "dataplane/af_xdp/xsk_memory.hpp"

namespace xb::dataplane {
namespace {

// A deep ring rides out the time that a worker waits for its CPU, but all rings must fit below
// 4 GiB. So only the first few queues get one.
constexpr u32 kDeepRing = 4096;
constexpr u32 kShallowRing = 1024;
constexpr u32 kMaxDeepQueues = 8;

}  // namespace

u32 XskMemory::idlest_worker() const {
  std::vector<u32> queues(workers_.size());
  for (const Pool& pool : pools_) queues[pool.worker] += pool.queues;
  return std::min_element(queues.begin(), queues.end()) - queues.begin();
}

Result<XskMemory::Share> XskMemory::reserve(u32 worker, u32 queues_of_port) {
  u32 queues = 0;
  for (const Pool& pool : pools_) queues += pool.queues;
  const u32 chunks =
      std::max(queues + 1, queues_of_port) <= kMaxDeepQueues ? kDeepRing : kShallowRing;

  auto pool = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return candidate.worker == worker &&
           candidate.reserved_chunks + chunks <= FramePool::kChunksForReceiving;
  });
  if (pool == pools_.end()) {
    auto frames = TRY(FramePool::create(workers_[worker]->numa_node()));
    pool = pools_.insert(pools_.end(), {.frames = std::move(frames), .worker = worker});
  }
  ++pool->queues;
  pool->reserved_chunks += chunks;
  return Share{.worker = worker, .pool = pool->frames.get(), .chunks = chunks};
}

void XskMemory::release(const Share& share, const void* socket, bool zero_copy) {
  const auto pool = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return candidate.frames.get() == share.pool;
  });
  if (--pool->queues == 0) {
    pools_.erase(pool);
  } else if (zero_copy) {
    pool->reserved_chunks += protocol::kXskTxRingSize;
    workers_[share.worker]->execute([&] { share.pool->write_off(socket); });
  } else {
    pool->reserved_chunks -= share.chunks;
    workers_[share.worker]->execute([&] { share.pool->reclaim_from(socket); });
  }
}

}  // namespace xb::dataplane
