#include "dataplane/af_xdp/xsk_memory.hpp"

namespace xb::dataplane {
namespace {

struct Sizing {
  u32 ring;
  u32 rings_in_pool;
  u32 spare;  // For frames on their way out.
};

// A deep ring rides out the time that a worker waits for its CPU. But all pools must fit below
// 4 GiB, and each socket takes time to pin its whole pool. So only the first few queues get one.
constexpr Sizing kDeep{.ring = 4096, .rings_in_pool = 2, .spare = 2 * protocol::kXskTxRingSize};
constexpr Sizing kShallow{.ring = 1024, .rings_in_pool = 4, .spare = protocol::kXskTxRingSize};
constexpr u32 kMaxDeepQueues = 4;

}  // namespace

u32 XskMemory::idlest_worker() const {
  std::vector<u32> queues(workers_.size());
  for (const Pool& pool : pools_) queues[pool.worker] += pool.queues;
  return std::min_element(queues.begin(), queues.end()) - queues.begin();
}

Result<XskMemory::Share> XskMemory::reserve(u32 worker, u32 queues_of_port) {
  u32 queues = 0;
  for (const Pool& pool : pools_) queues += pool.queues;
  const Sizing sizing = std::max(queues + 1, queues_of_port) <= kMaxDeepQueues ? kDeep : kShallow;

  auto pool = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return candidate.worker == worker && candidate.unreserved_chunks >= sizing.ring;
  });
  if (pool == pools_.end()) {
    const u32 for_rings = sizing.ring * sizing.rings_in_pool;
    auto frames = TRY(FramePool::create(for_rings + sizing.spare, workers_[worker]->numa_node()));
    pool = pools_.insert(
        pools_.end(),
        {.frames = std::move(frames), .worker = worker, .unreserved_chunks = for_rings});
  }
  ++pool->queues;
  pool->unreserved_chunks -= sizing.ring;
  return Share{.worker = worker, .pool = pool->frames.get(), .chunks = sizing.ring};
}

void XskMemory::release(const Share& share, const void* socket, bool zero_copy) {
  const auto pool = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return candidate.frames.get() == share.pool;
  });
  if (--pool->queues == 0) {
    pools_.erase(pool);
  } else if (zero_copy) {
    workers_[share.worker]->execute([&] { share.pool->write_off(socket); });
  } else {
    pool->unreserved_chunks += share.chunks;
    workers_[share.worker]->execute([&] { share.pool->reclaim_from(socket); });
  }
}

}  // namespace xb::dataplane
