#include "dataplane/dpdk/ethdev_queues.hpp"

#include <rte_ethdev.h>
#include <smmintrin.h>

#include <bit>

#include "dataplane/dpdk/mbuf_pool.hpp"

namespace xb::dataplane {
namespace {

// Its address is the `home` of all frames in mbufs: any device can send them.
constexpr char kMbufHome = 0;
constexpr u32 kBufferOffset = sizeof(rte_mbuf) + kMbufPrivateSize;

XB_INLINE std::uintptr_t buffer_of(const rte_mbuf& mbuf) {
  return reinterpret_cast<std::uintptr_t>(mbuf.buf_addr);
}

// Some drivers can attach buffers of their own, which may lie anywhere and have no headroom.
XB_INLINE std::uintptr_t our_buffer_for(const rte_mbuf& mbuf) {
  const u32 low_address = reinterpret_cast<std::uintptr_t>(&mbuf);
  return low_address + kBufferOffset;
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

XB_INLINE __m128i load_vector(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

XB_INLINE void store_vector(void* to, __m128i vector) {
  _mm_storeu_si128(static_cast<__m128i*>(to), vector);
}

// The even words of two vectors, which are the low halves of pointers, or the odd ones.
template <int kFirst>
XB_INLINE __m128i every_other(__m128i first, __m128i second) {
  return _mm_castps_si128(_mm_shuffle_ps(_mm_castsi128_ps(first), _mm_castsi128_ps(second),
                                         _MM_SHUFFLE(kFirst + 2, kFirst, kFirst + 2, kFirst)));
}

XB_INLINE u32 greatest_of(__m128i four) {
  four = _mm_max_epu32(four, _mm_srli_si128(four, 8));
  return _mm_cvtsi128_si32(_mm_max_epu32(four, _mm_srli_si128(four, 4)));
}

// A usual frame lies in one mbuf of ours, at the usual offset. One test serves the whole burst.
XB_INLINE bool add_all_if_usual(u64 count, u32 size_limit, Burst& burst) {
  constexpr u32 kData = kBufferOffset + RTE_PKTMBUF_HEADROOM;
  rte_mbuf** mbufs = mbufs_of(burst);
  for (u64 index = count; index % 4 != 0; ++index) mbufs[index] = mbufs[0];
  __m128i in_any = _mm_setzero_si128();
  __m128i in_all = _mm_set1_epi32(-1);
  __m128i address_bits = in_any;
  __m128i longest = in_any;
  for (u64 first = 0; first < count; first += 4) {
    rte_mbuf* const* four = mbufs + first;
#pragma GCC unroll 4
    for (const rte_mbuf* mbuf : std::span<rte_mbuf* const, 4>(four, 4)) {
      __builtin_prefetch(reinterpret_cast<const u8*>(mbuf) + kData, 1);
      in_any |= *reinterpret_cast<const __m128i*>(&mbuf->data_off);
      in_all &= *reinterpret_cast<const __m128i*>(&mbuf->data_off);
    }
    const auto sizes = std::bit_cast<__m128i>(
        __v4su{four[0]->pkt_len, four[1]->pkt_len, four[2]->pkt_len, four[3]->pkt_len});
    const __m128i low = load_vector(four);
    const __m128i high = load_vector(four + 2);
    const __m128i starts = _mm_add_epi32(every_other<0>(low, high), _mm_set1_epi32(kData));
    const __m128i ends = _mm_add_epi32(starts, sizes);
    address_bits |= low | high;
    longest = _mm_max_epu32(longest, sizes);
    store_vector(&burst.received[first], _mm_unpacklo_epi32(starts, ends));
    store_vector(&burst.received[first + 2], _mm_unpackhi_epi32(starts, ends));
    store_vector(&burst.buffer_ends[first], _mm_add_epi32(starts, _mm_set1_epi32(kMbufFrameSpace)));
  }
  const auto any = std::bit_cast<Shape>(in_any);
  // Only our own pools lie below 4 GiB.
  if (any.data_off != RTE_PKTMBUF_HEADROOM ||
      std::bit_cast<Shape>(in_all).data_off != any.data_off || any.nb_segs != 1 ||
      static_cast<u64>(address_bits[0] | address_bits[1]) > UINT32_MAX ||
      (any.ol_flags & (RTE_MBUF_F_EXTERNAL | RTE_MBUF_F_INDIRECT)) != 0 ||
      greatest_of(longest) > size_limit) {
    return false;
  }
  burst.count = count;
  burst.longest = greatest_of(longest);
  return true;
}

// False if a frame has grown into the private area, or past the limit.
bool follow_resizing(Burst& burst, FrameSet frames, u32 size_limit) {
  rte_mbuf** mbufs = mbufs_of(burst);
  const auto follow = [](rte_mbuf& mbuf, u32 offset, u32 size) {
    mbuf.data_off = offset;
    mbuf.data_len = size;
    mbuf.pkt_len = size;
  };
  __m128i offset_bits = _mm_setzero_si128();
  __m128i longest = offset_bits;
  // In fours, with the loads first, since a load may wait for the addresses of all earlier stores.
  const u64 in_fours = std::countr_one(frames) & ~3;
  for (u64 first = 0; first < in_fours; first += 4) {
    const std::array four{mbufs[first], mbufs[first + 1], mbufs[first + 2], mbufs[first + 3]};
    const __m128i low = load_vector(&burst.resized[first]);
    const __m128i high = load_vector(&burst.resized[first + 2]);
    const __m128i buffers =
        _mm_add_epi32(every_other<0>(load_vector(mbufs + first), load_vector(mbufs + first + 2)),
                      _mm_set1_epi32(kBufferOffset));
    const __m128i offsets = _mm_sub_epi32(every_other<0>(low, high), buffers);
    const __m128i sizes = _mm_sub_epi32(every_other<1>(low, high), every_other<0>(low, high));
    offset_bits |= offsets;
    longest = _mm_max_epu32(longest, sizes);
#pragma GCC unroll 4
    for (u64 i = 0; i < four.size(); ++i) {
      follow(*four[i], std::bit_cast<__v4su>(offsets)[i], std::bit_cast<__v4su>(sizes)[i]);
    }
  }
  bool all_fit =
      _mm_movemask_ps(_mm_castsi128_ps(offset_bits)) == 0 && greatest_of(longest) <= size_limit;
  for (const u32 index : Each(in_fours < kBurstSize ? frames >> in_fours << in_fours : 0)) {
    const auto [data, data_end] = burst.resized[index];
    const u32 buffer = our_buffer_for(*mbufs[index]);
    all_fit &= data >= buffer && data_end - data <= size_limit;
    follow(*mbufs[index], data - buffer, data_end - data);
  }
  return all_fit;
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
