// The other side of the race: `race-by-hand EAL-ARGUMENTS -- WORK ENTRIES` forwards on port 0.

#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <sys/mman.h>

#include <string>

#include "bench/racing/by_hand_work.hpp"

namespace race {
namespace {

constexpr u64 kHugePage = 2U << 20;
constexpr u64 kHeapSize = 512U << 20;
constexpr u32 kMbufs = 4095;
constexpr u32 kMbufCache = 256;
constexpr u32 kDescriptors = 1024;

// Transparent huge pages need no set-up of the host. Returns the heap's socket.
int make_huge_heap() {
  void* room =
      ::mmap(nullptr, kHeapSize + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  require(room != MAP_FAILED, "map the heap");
  void* start = RTE_PTR_ALIGN_CEIL(room, kHugePage);
  require(::madvise(start, kHeapSize, MADV_HUGEPAGE) == 0, "ask for huge pages");
  std::vector<rte_iova_t> pages;
  for (u64 offset = 0; offset < kHeapSize; offset += kHugePage) {
    pages.push_back(reinterpret_cast<rte_iova_t>(start) + offset);
  }
  require(rte_malloc_heap_create("huge") == 0 &&
              rte_malloc_heap_memory_add("huge", start, kHeapSize, pages.data(), pages.size(),
                                         kHugePage) == 0,
          "make the heap");
  return rte_malloc_heap_get_socket("huge");
}

void start_port(int heap) {
  rte_mempool* pool =
      rte_pktmbuf_pool_create("frames", kMbufs, kMbufCache, 0, RTE_MBUF_DEFAULT_BUF_SIZE, heap);
  const rte_eth_conf config{};
  require(pool != nullptr && rte_eth_dev_configure(0, 1, 1, &config) == 0 &&
              rte_eth_rx_queue_setup(0, 0, kDescriptors, 0, nullptr, pool) == 0 &&
              rte_eth_tx_queue_setup(0, 0, kDescriptors, 0, nullptr) == 0 &&
              rte_eth_dev_start(0) == 0,
          "start the port");
}

template <typename Work>
[[noreturn, gnu::noinline]] void forward(Work work) {
  std::puts("ready");
  std::fflush(stdout);
  for (;;) {
    rte_mbuf* frames[kBurst];
    const u32 received = rte_eth_rx_burst(0, 0, frames, kBurst);
    if (received == 0) continue;
    const u32 kept = work(frames, received);
    const u32 sent = rte_eth_tx_burst(0, 0, frames, kept);
    if (sent < kept) rte_pktmbuf_free_bulk(frames + sent, kept - sent);
  }
}

}  // namespace
}  // namespace race

int main(int count, char** arguments) {
  using namespace race;
  const int used = rte_eal_init(count, arguments);
  require(used >= 0 && count - used == 3, "read the arguments");
  const std::string work = arguments[used + 1];
  const u32 entries = std::stoul(arguments[used + 2]);
  const int heap = make_huge_heap();
  start_port(heap);
  if (work == "swap") forward(swap_all);
  if (work == "counter") forward(FlowCounter(entries, heap));
  if (work == "filter") forward(PrefixFilter(entries, heap));
  if (work == "balancer") forward(Balancer(entries, heap));
  if (work == "router") forward(Router(entries, heap));
  rte_exit(1, "no work is named %s\n", work.c_str());
}
