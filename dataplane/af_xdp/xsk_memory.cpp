#include "dataplane/af_xdp/xsk_memory.hpp"

#include <bit>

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
// For a host with a port for each of many containers.
constexpr Sizing kSlim{.ring = 512, .rings_in_pool = 4, .spare = 512};
constexpr u32 kMaxDeepQueues = 4;
constexpr u32 kQueuesBeforeSlim = 16;
constexpr u32 kMostChunksForRings = kDeep.ring * kDeep.rings_in_pool;
static_assert(kMostChunksForRings + kDeep.spare <= Ledger::kMaxChunks);

}  // namespace

// With zero-copy the NIC's own ring takes its buffers from ours, and a driver that cannot fill it
// asks for more all the time. So ours is half as large again, as far as the port's fit in 2 GiB.
u32 XskMemory::least_ring_for(u32 device_ring, u32 queues_of_port) {
  constexpr u32 kMostForPort = 48 * kMostChunksForRings;
  return std::min(std::bit_ceil(std::min(device_ring + device_ring / 2, kMostChunksForRings)),
                  std::bit_floor(kMostForPort / queues_of_port));
}

u32 XskMemory::idlest_worker() const {
  std::vector<u32> queues(workers_.size());
  for (const Pool& pool : pools_) queues[pool.worker] += pool.queues;
  return std::min_element(queues.begin(), queues.end()) - queues.begin();
}

Result<XskMemory::Share> XskMemory::reserve(u32 worker, u32 queues_of_port, u32 device_ring) {
  u32 queues = 0;
  for (const Pool& pool : pools_) queues += pool.queues;
  Sizing sizing = std::max(queues + 1, queues_of_port) <= kMaxDeepQueues ? kDeep : kShallow;
  if (queues_of_port == 1 && queues >= kQueuesBeforeSlim) sizing = kSlim;
  if (const u32 ring = least_ring_for(device_ring, queues_of_port); ring > sizing.ring) {
    sizing = {.ring = ring, .rings_in_pool = kMostChunksForRings / ring, .spare = kDeep.spare};
  }

  auto pool = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return candidate.worker == worker && room_in(candidate, sizing.ring);
  });
  if (pool == pools_.end()) {
    const auto memory = TRY(PoolMemory::create(sizing.ring * sizing.rings_in_pool, sizing.spare,
                                               workers_[worker]->numa_node()));
    pool = pools_.insert(pools_.end(), {.frames = FramePool(memory), .worker = worker});
    deal_out(*memory);
  }
  const Share share = enter(*pool, room_in(*pool, sizing.ring).value());
  share.entry().ring_size = sizing.ring;
  return share;
}

std::optional<u16> XskMemory::room_in(const Pool& pool, u32 ring_size) {
  if (!pool.in_use || !pool.has_all_memory) return std::nullopt;
  const Ledger& ledger = pool.frames.memory()->ledger();
  std::optional<u16> free_place;
  u64 reserved = ring_size;
  for (u16 place = 0; place < Ledger::kMaxBorrowers; ++place) {
    reserved += ledger.borrowers.at(place).ring_size;
    if (ledger.borrowers.at(place).ring_size == 0) free_place = place;
  }
  return reserved <= ledger.chunks_for_rings ? free_place : std::nullopt;
}

XskMemory::Share XskMemory::enter(Pool& pool, u16 borrower) {
  ++pool.queues;
  const Share share{.worker = pool.worker, .pool = &pool.frames, .borrower = borrower};
  share.entry().worker = pool.worker;
  share.entry().workers = workers_.size();
  return share;
}

Result<XskMemory::Share> XskMemory::inherit(const SharedFd& file, u64 cookie, u32 worker) {
  const auto known = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return candidate.frames.memory()->is_in(file);
  });
  if (known != pools_.end() && known->in_use) return fail(EBUSY, "its memory is in use already");
  const auto memory =
      known != pools_.end() ? known->frames.memory() : TRY(PoolMemory::inherit(file));

  const auto& borrowers = memory->ledger().borrowers;
  const auto* entry = std::find_if(borrowers.begin(), borrowers.end(), [&](const auto& candidate) {
    return candidate.ring_size != 0 && candidate.cookie == cookie;
  });
  if (entry == borrowers.end()) return fail(ESTALE, "the socket has been given up");
  if (entry->workers == workers_.size()) worker = entry->worker % workers_.size();

  auto pool = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return candidate.frames.memory() == memory && candidate.worker == worker;
  });
  if (pool == pools_.end()) pool = pools_.insert(pool, {FramePool(memory), worker});
  return enter(*pool, entry - borrowers.begin());
}

void XskMemory::deal_out_inherited() {
  for (const Pool& pool : pools_) {
    if (!pool.in_use) deal_out(*pool.frames.memory());
  }
}

// Each pool gets what its rings lack, and the rest is shared evenly.
void XskMemory::deal_out(const PoolMemory& memory) {
  std::vector<u32> free;
  std::array<u32, Ledger::kMaxBorrowers> receiving{};
  for (u32 chunk = memory.loans().size(); chunk-- > 0;) {
    const Ledger::Loan loan = memory.loans()[chunk];
    if (loan.purpose == Ledger::Purpose::none) free.push_back(chunk * FramePool::kChunkSize);
    if (loan.purpose == Ledger::Purpose::receiving) ++receiving[loan.borrower % receiving.size()];
  }

  std::vector<Pool*> heirs;
  for (Pool& pool : pools_) {
    if (pool.frames.memory().get() == &memory) heirs.push_back(&pool);
  }
  auto next = free.begin();
  for (Pool* heir : heirs) {
    heir->in_use = true;
    heir->has_all_memory = heirs.size() == 1;
    for (u32 place = 0; place < Ledger::kMaxBorrowers; ++place) {
      const Ledger::Borrower entry = memory.ledger().borrowers.at(place);
      if (entry.worker != heir->worker) continue;
      for (u32 has = receiving.at(place); has < entry.ring_size && next != free.end(); ++has) {
        heir->frames.put(*next++);
      }
    }
  }
  for (size_t turn = 0; next != free.end(); ++turn) heirs[turn % heirs.size()]->frames.put(*next++);
}

void XskMemory::release(const Share& share, bool is_still_written) {
  const auto pool = std::find_if(pools_.begin(), pools_.end(), [&](const Pool& candidate) {
    return &candidate.frames == share.pool;
  });
  if (!is_still_written) {
    share.entry().cookie = 0;
    workers_[share.worker]->execute([&] { share.pool->reclaim_from(share.borrower); });
    share.entry() = {};
  }
  if (--pool->queues == 0) pools_.erase(pool);
}

}  // namespace xb::dataplane
