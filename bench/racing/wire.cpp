// A DPDK plugin that turns net_null into a wire: it writes a random flow's headers into each frame
// that port 0 receives. Both sides load it. It is steered through the file that RACE_WIRE names.

#include <fcntl.h>
#include <rte_ethdev.h>
#include <rte_hash_crc.h>
#include <rte_tcp.h>
#include <sys/mman.h>

#include <semaphore>
#include <span>
#include <thread>

#include "bench/racing/traffic.hpp"

namespace race {
namespace {

constexpr u32 kMostQueues = 8;

// One for each queue. sides.py has the same layout.
struct alignas(128) Lane {
  u64 flows;
  u64 scatters_destinations;  // Or else all go to the service.
  u64 limit;                  // Of `received`.
  u64 digested;               // How many of the first frames sent enter the digest.
  u64 received;
  u64 sent;
  u64 digest;
};

struct [[gnu::packed]] Headers {
  u8 addresses[12];
  u16 type;
  u8 ip_start[12];
  u32 source, destination;
  u16 source_port, destination_port;
  u32 sequence, acknowledged;
  u16 size_and_flags;
};

constexpr Headers kHeaders{.addresses = {2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2},
                           .type = RTE_BE16(RTE_ETHER_TYPE_IPV4),
                           .ip_start = {0x45, 0, 0, 50, 0, 0, 0, 0, 64, IPPROTO_TCP, 0x12, 0x34},
                           .destination_port = RTE_BE16(kServicePort),
                           .size_and_flags = RTE_BE16(0x5000 | RTE_TCP_ACK_FLAG)};

volatile Lane* lanes = nullptr;

u32 draw_flow(u64 frame, u64 flows) {
  u64 mixed = frame * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
  return (mixed >> 32) * flows >> 32;
}

u16 on_receive(u16 /*port*/, u16 queue, rte_mbuf** frames, u16 offered, u16 /*room*/, void*) {
  volatile Lane& lane = lanes[queue];
  const u64 flows = lane.flows;
  const bool scatters = lane.scatters_destinations != 0;
  const u16 count = std::min<u64>(offered, lane.limit - lane.received);
  if (count < offered) rte_pktmbuf_free_bulk(frames + count, offered - count);
  u64 number = lane.received + (u64{queue} << 48);
  for (rte_mbuf* frame : std::span(frames, count)) {
    const u32 flow = draw_flow(number++, flows);
    const u32 address = rte_cpu_to_be_32(address_of_flow(flow));
    auto* headers = rte_pktmbuf_mtod(frame, Headers*);
    *headers = kHeaders;
    headers->source = address;
    headers->destination = scatters ? address : RTE_BE32(kServiceAddress);
    headers->source_port = flow;
  }
  lane.received = lane.received + count;
  return count;
}

u16 on_send(u16 /*port*/, u16 queue, rte_mbuf** frames, u16 count, void*) {
  volatile Lane& lane = lanes[queue];
  if (lane.sent < lane.digested) {
    for (rte_mbuf* frame : std::span(frames, count)) {
      lane.digest = rte_hash_crc(rte_pktmbuf_mtod(frame, void*), sizeof(Headers),
                                 lane.digest + frame->pkt_len);
    }
  }
  lane.sent = lane.sent + count;
  return count;
}

// A plugin is loaded before DPDK can call it back, so a thread waits for the port.
void hook_port() {
  rte_eth_link link{};
  while (rte_eth_dev_is_valid_port(0) == 0 || rte_eth_link_get_nowait(0, &link) != 0 ||
         link.link_status != RTE_ETH_LINK_UP) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  rte_eth_dev_info info{};
  if (rte_eth_dev_info_get(0, &info) != 0) std::abort();
  for (u16 queue = 0; queue < std::min<u32>(info.nb_rx_queues, kMostQueues); ++queue) {
    rte_eth_add_rx_callback(0, queue, on_receive, nullptr);
    rte_eth_add_tx_callback(0, queue, on_send, nullptr);
  }
  // A thread that ends while the dataplane checks its threads' privileges would fail that check.
  std::binary_semaphore(0).acquire();
}

[[gnu::constructor]] void plug_in() {
  const char* path = std::getenv("RACE_WIRE");
  const int file = path != nullptr ? ::open(path, O_RDWR | O_CLOEXEC) : -1;
  void* memory =
      ::mmap(nullptr, kMostQueues * sizeof(Lane), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) rte_exit(1, "RACE_WIRE must name the wire's file\n");
  lanes = static_cast<Lane*>(memory);
  std::thread(hook_port).detach();
}

}  // namespace
}  // namespace race
