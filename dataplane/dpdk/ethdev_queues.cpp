#include "dataplane/dpdk/ethdev_queues.hpp"

#include <rte_ethdev.h>

#include "dataplane/dpdk/mbuf_pool.hpp"

namespace xb::dataplane {
namespace {

// Its address is the `home` of all frames in mbufs: any device can send them.
constexpr char kMbufHome = 0;

XB_INLINE std::uintptr_t buffer_of(const rte_mbuf& mbuf) {
  return reinterpret_cast<std::uintptr_t>(mbuf.buf_addr);
}

// Some drivers can attach buffers of their own, which may lie anywhere and have no headroom.
XB_INLINE bool has_our_buffer(const rte_mbuf& mbuf) {
  const u32 low_address = reinterpret_cast<std::uintptr_t>(&mbuf);
  return buffer_of(mbuf) == low_address + sizeof(mbuf) + kMbufPrivateSize;
}

XB_INLINE void read_first_segment(rte_mbuf& mbuf, Packet& packet) {
  const u32 data = buffer_of(mbuf) + mbuf.data_off;
  __builtin_prefetch(runtime::frame_pointer(data), 1);
  packet.reset(data, mbuf.data_len, buffer_of(mbuf) + mbuf.buf_len, &kMbufHome);
  packet.handle = &mbuf;
}

// Whether the frame is still in the mbufs that it came in, and has not grown into the private area.
XB_INLINE bool is_in_own_mbufs(const Packet& packet) {
  return packet.can_move_to(&kMbufHome) &&
         packet.frame.md.data >= buffer_of(*static_cast<rte_mbuf*>(packet.handle));
}

// Makes the packet's first mbuf describe its linear part.
XB_INLINE rte_mbuf* take_head(Packet& packet) {
  auto* head = static_cast<rte_mbuf*>(packet.handle);
  const u32 size = packet.linear_size();
  head->data_off = packet.frame.md.data - buffer_of(*head);
  head->data_len = size;
  head->pkt_len = size;
  packet.taken = true;
  return head;
}

rte_mbuf* take_chain(Packet& packet) {
  rte_mbuf* head = take_head(packet);
  rte_mbuf* segment = head;
  for (const runtime::Fragment& fragment : std::span(packet.fragments, packet.received_fragments)) {
    segment = segment->next;
    segment->data_off = fragment.data - buffer_of(*segment);
    segment->data_len = fragment.size;
    head->pkt_len += fragment.size;
  }
  return head;
}

}  // namespace

void EthdevRxQueue::follow(const protocol::PortConfig& config) {
  size_limit_ = config.up ? max_frame_size(config.mtu) + RTE_VLAN_HLEN : 0;
}

u32 EthdevRxQueue::receive(std::span<Packet> burst) {
  std::array<rte_mbuf*, kBurstSize> mbufs;
  const u32 received = rte_eth_rx_burst(device_, queue_, mbufs.data(), burst.size());
  const u32 size_limit = size_limit_;
  Packet* next = burst.data();
  for (rte_mbuf* mbuf : std::span(mbufs.data(), received)) {
    if (mbuf->nb_segs == 1 && mbuf->data_len <= size_limit && has_our_buffer(*mbuf)) [[likely]] {
      read_first_segment(*mbuf, *next++);
    } else if (read_unusual(*mbuf, *next)) {
      ++next;
    } else {
      rte_pktmbuf_free(mbuf);
    }
  }
  return next - burst.data();
}

bool EthdevRxQueue::read_unusual(rte_mbuf& mbuf, Packet& packet) {
  const auto miss = [&](DropCause cause) {
    counters.miss(cause);
    return false;
  };
  if (size_limit_ == 0) return miss(DropCause::link_down);
  if (mbuf.pkt_len > size_limit_ || mbuf.nb_segs > 1 + runtime::kMaxFragments) {
    return miss(DropCause::too_large);
  }
  for (rte_mbuf* segment = &mbuf; segment != nullptr; segment = segment->next) {
    if (!has_our_buffer(*segment)) return miss(DropCause::no_buffer);
    if (segment == &mbuf) {
      read_first_segment(mbuf, packet);
    } else {
      packet.append({.data = static_cast<u32>(buffer_of(*segment) + segment->data_off),
                     .size = segment->data_len,
                     .capacity = static_cast<u32>(segment->buf_len - segment->data_off)});
    }
  }
  return true;
}

void EthdevRxQueue::release(std::span<Packet> received) {
  std::array<rte_mbuf*, kBurstSize> spent;
  u32 count = 0;
  for (const Packet& packet : received) {
    if (!packet.taken) spent[count++] = static_cast<rte_mbuf*>(packet.handle);
  }
  if (count != 0) rte_pktmbuf_free_bulk(spent.data(), count);
}

void EthdevOutlet::follow(const Ethdev& device) {
  chains_allowed_ = device.sends_chains();
  size_limit_ = device.longest_sendable_frame();
}

void EthdevOutlet::send(std::span<const Parcel> batch, QueueCounters& counters) {
  std::array<rte_mbuf*, kBurstSize> mbufs;
  const u32 size_limit = size_limit_;
  u32 count = 0;
  for (const Parcel& parcel : batch) {
    Packet& packet = *parcel.packet;
    if (packet.received_fragments == 0 && is_in_own_mbufs(packet) &&
        packet.linear_size() <= size_limit) [[likely]] {
      mbufs[count++] = take_head(packet);
    } else if (rte_mbuf* mbuf = prepare_unusual(packet, counters)) {
      mbufs[count++] = mbuf;
    }
  }

  const auto lock =
      queue_lock_ != nullptr ? std::unique_lock(*queue_lock_) : std::unique_lock<std::mutex>();
  // Some drivers take only part of a burst even when they have room.
  u32 sent = 0;
  while (sent < count) {
    const u32 taken = rte_eth_tx_burst(device_, queue_, &mbufs[sent], count - sent);
    if (taken == 0) break;
    sent += taken;
  }
  if (sent == count) return;
  counters.drop(DropCause::ring_full, count - sent);
  rte_pktmbuf_free_bulk(&mbufs[sent], count - sent);
}

rte_mbuf* EthdevOutlet::prepare_unusual(Packet& packet, QueueCounters& counters) const {
  if (packet.size() > size_limit_) {
    counters.drop(DropCause::too_large);
    return nullptr;
  }
  return chains_allowed_ && is_in_own_mbufs(packet) ? take_chain(packet) : copy(packet, counters);
}

rte_mbuf* EthdevOutlet::copy(const Packet& packet, QueueCounters& counters) const {
  const u32 size = packet.size();
  const u32 segments = std::max((size + kMbufFrameSpace - 1) / kMbufFrameSpace, 1U);
  std::array<rte_mbuf*, 2 * runtime::kMaxFragments> chain;
  if (segments > (chains_allowed_ ? chain.size() : 1)) {
    counters.drop(DropCause::too_large);
    return nullptr;
  }
  if (rte_pktmbuf_alloc_bulk(pool_, chain.data(), segments) != 0) {
    counters.drop(DropCause::no_buffer);
    return nullptr;
  }
  for (u32 i = 0; i < segments; ++i) {
    rte_mbuf* segment = chain[i];
    segment->data_len = std::min(size - i * kMbufFrameSpace, kMbufFrameSpace);
    packet.copy_out(i * kMbufFrameSpace, {rte_pktmbuf_mtod(segment, u8*), segment->data_len});
    if (i != 0) chain[i - 1]->next = segment;
  }
  chain[0]->nb_segs = segments;
  chain[0]->pkt_len = size;
  return chain[0];
}

}  // namespace xb::dataplane
