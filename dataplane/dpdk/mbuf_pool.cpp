#include "dataplane/dpdk/mbuf_pool.hpp"

#include <linux/mman.h>
#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf_pool_ops.h>

#include <map>

#include "dataplane/dpdk/eal.hpp"

namespace xb::dataplane {
namespace {

constexpr u32 kMbufDataRoom = RTE_PKTMBUF_HEADROOM + kMbufFrameSpace;
constexpr u32 kMbufSize = sizeof(rte_mbuf) + kMbufPrivateSize + kMbufDataRoom;
constexpr u32 kMbufCacheSize = 256;
constexpr u64 kSmallHugepage = 2U << 20;

// DPDK's own allocator cannot be told to stay below 4 GiB, so the pools get memory of ours.
struct DmaMemory {
  LowMemory memory;
  u64 page_size = 0;

  [[nodiscard]] char* at(u64 offset) const {
    return reinterpret_cast<char*>(runtime::frame_pointer(memory.address() + offset));
  }
};

Result<DmaMemory> map_dma_memory(u64 size) {
  if (rte_eal_has_hugepages() == 0) {
    DmaMemory plain{TRY(LowMemory::anonymous(size)), kPageSize};
    ::madvise(plain.at(0), size, MADV_HUGEPAGE);
    return plain;
  }
  for (const int page_bits : {21, 30}) {
    const u64 page_size = u64{1} << page_bits;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | page_bits << MAP_HUGE_SHIFT;
    auto memory =
        LowMemory::map(round_up(size, page_size), {.flags = flags, .alignment = page_size});
    if (memory) return DmaMemory{std::move(*memory), page_size};
  }
  return fail(ENOMEM,
              "the frames need {} more hugepages of 2 MiB; raise `sysctl vm.nr_hugepages` by that",
              size / kSmallHugepage);
}

Result<> map_for_device(rte_device* device, char* start, rte_iova_t iova, u64 size) {
  // Without an IOMMU there is nothing to map.
  if (rte_dev_dma_map(device, start, iova, size) == 0 || rte_errno == ENOTSUP ||
      rte_errno == EEXIST) {
    return {};
  }
  return fail(rte_errno, "map the frames for DMA: {}", rte_strerror(rte_errno));
}

Result<> offer_for_dma(const DmaMemory& dma, const std::vector<rte_device*>& devices) {
  const u64 size = dma.memory.size();
  TRY(checked(::madvise(dma.at(0), size, MADV_POPULATE_WRITE), "allocate the frames"));
  std::vector<rte_iova_t> pages;
  for (u64 offset = 0; offset < size; offset += dma.page_size) {
    pages.push_back(rte_mem_virt2iova(dma.at(offset)));
  }
  if (rte_extmem_register(dma.at(0), size, pages.data(), pages.size(), dma.page_size) != 0) {
    return fail(rte_errno, "register the frames with DPDK: {}", rte_strerror(rte_errno));
  }
  // Virtual addresses are contiguous; physical ones only within a page.
  const u64 step = rte_eal_iova_mode() == RTE_IOVA_VA ? size : dma.page_size;
  for (rte_device* device : devices) {
    for (u64 offset = 0; offset < size; offset += step) {
      TRY(map_for_device(device, dma.at(offset), pages[offset / dma.page_size], step));
    }
  }
  return {};
}

Result<rte_mempool*> create_empty_pool(u32 worker, u32 mbufs) {
  // Small pages are addressed virtually, so an mbuf may lie across two. One to a page, they would
  // all fall into the same few sets of the cache.
  const u32 flags = rte_eal_has_hugepages() != 0 ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG;
  rte_mempool* pool = rte_mempool_create_empty(
      fmt::format("frames{}", worker).c_str(), mbufs, kMbufSize, kMbufCacheSize,
      sizeof(rte_pktmbuf_pool_private), SOCKET_ID_ANY, flags);
  if (pool == nullptr) return fail(rte_errno, "create a pool: {}", rte_strerror(rte_errno));
  TRY(dpdk_checked(rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), nullptr),
                   "find DPDK's mempool driver, from the package librte-mempool-ring"));
  rte_pktmbuf_pool_private layout{.mbuf_data_room_size = kMbufDataRoom,
                                  .mbuf_priv_size = kMbufPrivateSize};
  rte_pktmbuf_pool_init(pool, &layout);
  return pool;
}

// With room for the objects that would cross the end of a hugepage and are skipped.
u64 space_for(const rte_mempool& pool) {
  const u64 object_size = pool.header_size + pool.elt_size + pool.trailer_size;
  return round_up(pool.size * object_size * 65 / 64, kSmallHugepage);
}

Result<> populate(rte_mempool& pool, const DmaMemory& dma, u64 offset) {
  const int added =
      dma.page_size == kPageSize
          ? rte_mempool_populate_iova(&pool, dma.at(offset), dma.memory.address() + offset,
                                      space_for(pool), nullptr, nullptr)
          : rte_mempool_populate_virt(&pool, dma.at(offset), space_for(pool), dma.page_size,
                                      nullptr, nullptr);
  TRY(dpdk_checked(added, "fill a pool"));
  if (pool.populated_size != pool.size) return fail(ENOMEM, "a pool of frames came out too small");
  rte_mempool_obj_iter(&pool, rte_pktmbuf_init, nullptr);
  return {};
}

}  // namespace

Result<std::vector<rte_mempool*>> create_mbuf_pools(const Workers& workers, u32 mbufs_each,
                                                    const std::vector<rte_device*>& devices) {
  std::vector<rte_mempool*> pools;
  std::map<u32, std::vector<rte_mempool*>> pools_by_node;
  for (const auto& worker : workers) {
    pools.push_back(TRY(create_empty_pool(pools.size(), mbufs_each + 2 * kMbufCacheSize)));
    pools_by_node[worker->numa_node()].push_back(pools.back());
    // Only a thread that DPDK knows has a cache in the pools.
    worker->execute([] { rte_thread_register(); });
  }

  // One mapping for each node, since it may have to be a page of 1 GiB.
  static std::vector<DmaMemory> mappings;
  const u64 space = space_for(*pools.front());
  for (const auto& [node, local_pools] : pools_by_node) {
    const DmaMemory& dma = mappings.emplace_back(TRY(map_dma_memory(space * local_pools.size())));
    dma.memory.prefer_node(node);
    TRY(offer_for_dma(dma, devices));
    for (size_t i = 0; i < local_pools.size(); ++i) TRY(populate(*local_pools[i], dma, i * space));
  }
  return pools;
}

}  // namespace xb::dataplane
