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
XB_INLINE std::uintptr_t our_buffer_for(const rte_mbuf& mbuf) {
  const u32 low_address = reinterpret_cast<std::uintptr_t>(&mbuf);
  return low_address + sizeof(mbuf) + kMbufPrivateSize;
}

XB_INLINE rte_mbuf** mbufs_of(Burst& burst) { return reinterpret_cast<rte_mbuf**>(burst.handles); }

// Those of `frames`, one after another. The burst's own array serves if they are all.
XB_INLINE std::span<rte_mbuf*> gather(Burst& burst, FrameSet frames,
                                      std::array<rte_mbuf*, kBurstSize>& room) {
  if (frames == burst.all()) return {mbufs_of(burst), burst.count};
  rte_mbuf** next = room.data();
  for (const u32 index : Each(frames)) *next++ = mbufs_of(burst)[index];
  return {room.data(), next};
}

// The 16 bytes from an mbuf's `data_off` on.
struct Shape {
  u16 data_off, refcnt, nb_segs, port;
  u64 ol_flags;
};
static_assert(offsetof(rte_mbuf, ol_flags) - offsetof(rte_mbuf, data_off) ==
              offsetof(Shape, ol_flags));

// A usual frame lies in one mbuf of ours, at the usual offset. One test serves the whole burst.
XB_INLINE bool add_all_if_usual(u64 count, u32 size_limit, Burst& burst) {
  constexpr u32 kData = sizeof(rte_mbuf) + kMbufPrivateSize + RTE_PKTMBUF_HEADROOM;
  const auto usual = std::bit_cast<__m128i>(Shape{.data_off = RTE_PKTMBUF_HEADROOM, .nb_segs = 1});
  __m128i differences = _mm_setzero_si128();
  std::uintptr_t address_bits = 0;
  u32 longest = 0;
#pragma GCC unroll 4
  for (u64 index = 0; index < count; ++index) {
    const rte_mbuf* mbuf = mbufs_of(burst)[index];
    const auto address = reinterpret_cast<std::uintptr_t>(mbuf);
    const u32 data = address + kData;
    const u32 size = mbuf->data_len;
    __builtin_prefetch(reinterpret_cast<const u8*>(mbuf) + kData, 1);
    differences |= usual ^ *reinterpret_cast<const __m128i*>(&mbuf->data_off);
    address_bits |= address;
    longest = std::max(longest, size);
    burst.received[index] = {data, data + size};
    burst.buffer_ends[index] = data + kMbufFrameSpace;
  }
  const auto differ = std::bit_cast<Shape>(differences);
  // Only our own pools lie below 4 GiB.
  if (differ.data_off != 0 || differ.nb_segs != 0 || address_bits > UINT32_MAX ||
      (differ.ol_flags & (RTE_MBUF_F_EXTERNAL | RTE_MBUF_F_INDIRECT)) != 0 ||
      longest > size_limit) {
    return false;
  }
  burst.count = count;
  burst.longest = longest;
  return true;
}

// False if a frame has grown into the private area, or past the limit.
bool follow_resizing(Burst& burst, FrameSet frames, u32 size_limit) {
  u32 signs = 0;
  const auto follow = [&](rte_mbuf& mbuf, Burst::Resized now) {
    const u32 offset = now.data - our_buffer_for(mbuf);
    const u32 size = now.data_end - now.data;
    signs |= offset | (size_limit - size);
    mbuf.data_off = offset;
    mbuf.data_len = size;
    mbuf.pkt_len = size;
  };
  rte_mbuf** mbufs = mbufs_of(burst);
  // In fours, with the loads first, since a load may wait for the addresses of all earlier stores.
  constexpr u64 kFour = 0b1111;
  for (u64 first = 0; first < kBurstSize && (frames >> first & kFour) == kFour; first += 4) {
    const std::array four{mbufs[first], mbufs[first + 1], mbufs[first + 2], mbufs[first + 3]};
#pragma GCC unroll 4
    for (u64 i = 0; i < four.size(); ++i) follow(*four[i], burst.resized[first + i]);
    frames ^= kFour << first;
  }
  for (const u32 index : Each(frames)) follow(*mbufs[index], burst.resized[index]);
  return static_cast<i32>(signs) >= 0;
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

void EthdevRxQueue::receive(Burst& burst) {
  rte_mbuf** mbufs = mbufs_of(burst);
  const u32 received = rte_eth_rx_burst(device_, queue_, mbufs, kBurstSize);
  burst.home = &kMbufHome;
  if (received == 0 || add_all_if_usual(received, size_limit_, burst)) return;
  for (rte_mbuf* mbuf : std::span(mbufs, received)) add_unusual(*mbuf, burst);
}

std::optional<DropCause> EthdevRxQueue::reason_to_refuse(const rte_mbuf& mbuf) const {
  if (size_limit_ == 0) return DropCause::link_down;
  if (mbuf.pkt_len > size_limit_ || mbuf.nb_segs > 1 + runtime::kMaxFragments) {
    return DropCause::too_large;
  }
  for (const rte_mbuf* segment = &mbuf; segment != nullptr; segment = segment->next) {
    if (buffer_of(*segment) != our_buffer_for(*segment)) return DropCause::no_buffer;
  }
  return std::nullopt;
}

void EthdevRxQueue::add_unusual(rte_mbuf& mbuf, Burst& burst) {
  if (const std::optional<DropCause> cause = reason_to_refuse(mbuf)) {
    counters.miss(*cause);
    return rte_pktmbuf_free(&mbuf);
  }
  mbufs_of(burst)[burst.count] = &mbuf;
  burst.add(buffer_of(mbuf) + mbuf.data_off, mbuf.data_len, buffer_of(mbuf) + mbuf.buf_len);
  for (const rte_mbuf* segment = mbuf.next; segment != nullptr; segment = segment->next) {
    burst.append({.data = static_cast<u32>(buffer_of(*segment) + segment->data_off),
                  .size = segment->data_len,
                  .capacity = static_cast<u32>(segment->buf_len - segment->data_off)});
  }
}

void EthdevRxQueue::release(Burst& burst, FrameSet spent) {
  std::array<rte_mbuf*, kBurstSize> room;
  const std::span mbufs = gather(burst, spent, room);
  rte_pktmbuf_free_bulk(mbufs.data(), mbufs.size());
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
  transmit({mbufs.data(), count}, counters);
}

bool EthdevOutlet::take(Burst& burst, FrameSet frames, QueueCounters& counters) {
  if (burst.home != &kMbufHome || burst.longest > size_limit_) return false;
  if (!follow_resizing(burst, frames & burst.resized_frames, std::min(size_limit_, kMaxFrameSize)))
    return false;
  std::array<rte_mbuf*, kBurstSize> room;
  transmit(gather(burst, frames, room), counters);
  return true;
}

void EthdevOutlet::transmit(std::span<rte_mbuf*> mbufs, QueueCounters& counters) {
  const u32 count = mbufs.size();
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
