#pragma once

#include <emmintrin.h>

#include <array>

#include "dataplane/frames/frame_set.hpp"
#include "dataplane/frames/packet.hpp"
#include "protocol/ports.hpp"

namespace xb::dataplane {

using runtime::kBurstSize;

// The frames that a worker has taken from one queue. Most pass through as a few numbers in arrays;
// a Packet is made only for one that needs it.
class Burst : public runtime::Burst {
 public:
  void clear() {
    count = longest = scouted_rounds = 0;
    resized_frames = taken = partial_checksums = unpacked_ = fragmented_ = tagged_ = 0;
    home = nullptr;
  }

  XB_INLINE void add(u32 data, u32 size, u32 buffer_end) {
    const u32 index = count++;
    longest = std::max(longest, size);
    received[index] = {data, data + size};
    buffer_ends[index] = buffer_end;
  }

  // To the last frame.
  void append(const runtime::Fragment& fragment) {
    unpack(count - 1).append(fragment);
    fragmented_ |= only(count - 1);
  }

  void remove_last() {
    --count;
    fragmented_ &= all();
    unpacked_ &= all();
  }

  void take_tag_prefixes() {
    for (const u32 index : Each(all())) {
      protocol::TagPrefix prefix;
      std::memcpy(&prefix, runtime::frame_pointer(received[index].data), sizeof(prefix));
      if (prefix.mark != protocol::TagPrefix::kMark) continue;
      received[index].data += sizeof(prefix);
      xdp_md& md = packets_[index].frame.md;
      md.data = md.data_meta = received[index].data;
      tags_[index] = prefix.tag;
      tagged_ |= only(index);
    }
  }

  // The frame as it is now. One with fragments lives in its Packet, and any other is made anew.
  Packet& unpack(u32 index) {
    Packet& packet = packets_[index];
    if ((fragmented_ & only(index)) == 0) {
      const auto [data, data_end] = received[index];
      packet.reset(data, data_end - data, buffer_ends[index], home);
      packet.handle = handles[index];
      unpacked_ |= only(index);
    }
    xdp_md& md = packet.frame.md;
    if ((resized_frames & only(index)) != 0) {
      md.data = resized[index].data;
      md.data_end = resized[index].data_end;
      md.data_meta = metadata_starts[index];
    }
    describe_queue(packet.frame);
    packet.partial_checksum = (partial_checksums & only(index)) != 0;
    if ((tagged_ & only(index)) != 0) packet.vlan_tag = tags_[index];
    return packet;
  }

  [[nodiscard]] XB_INLINE Received bounds_of(u32 index) const {
    if ((resized_frames & only(index)) == 0) return received[index];
    return resized[index];
  }

  [[nodiscard]] FrameSet all() const { return count < kBurstSize ? only(count) - 1 : ~FrameSet{0}; }
  [[nodiscard]] FrameSet fragmented() const { return fragmented_; }

  // Those whose buffers no outlet has taken.
  [[nodiscard]] FrameSet spent() const {
    FrameSet left = all() & ~taken;
    for (const u32 index : Each(left & unpacked_)) left ^= packets_[index].taken ? only(index) : 0;
    return left;
  }

  [[nodiscard]] FrameSet with_verdict(u8 verdict) const {
    FrameSet found = 0;
    for (u32 first = 0; first < kBurstSize; first += sizeof(__m128i)) {
      const __m128i some = _mm_load_si128(reinterpret_cast<const __m128i*>(&verdicts[first]));
      const u32 equal = _mm_movemask_epi8(_mm_cmpeq_epi8(some, _mm_set1_epi8(verdict)));
      found |= FrameSet{equal} << first;
    }
    return found & all();
  }

  // It means nothing for frames that were not redirected.
  [[nodiscard]] FrameSet for_device(u64 key) const {
    const auto halves_equal = [&](u32 first) {
      const __m128i two = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&devices[first]));
      return _mm_cmpeq_epi32(two, _mm_set1_epi64x(key));
    };
    FrameSet found = 0;
    for (u32 first = 0; first < count; first += 4) {
      const __m128i four = _mm_packs_epi32(halves_equal(first), halves_equal(first + 2));
      const __m128i equal = _mm_cmpeq_epi32(four, _mm_set1_epi32(-1));
      found |= static_cast<FrameSet>(_mm_movemask_ps(_mm_castsi128_ps(equal))) << first;
    }
    return found;
  }

  [[nodiscard]] FrameSet longer_than(u32 size, FrameSet among) const {
    FrameSet found = 0;
    for (const u32 index : Each(longest > size ? among : among & resized_frames)) {
      const auto [data, data_end] = bounds_of(index);
      if (data_end - data > size) found |= only(index);
    }
    return found;
  }

  const void* home = nullptr;      // As in a Packet.
  void* handles[kBurstSize] = {};  // For the queue.
  u32 longest = 0;                 // As received.
  u32 scouted_rounds = 0;
  bool has_hints = false;  // For these frames or earlier ones.
  FrameSet taken = 0;      // By outlets, without a Packet.
  FrameSet partial_checksums = 0;

 private:
  FrameSet unpacked_ = 0;
  FrameSet fragmented_ = 0;
  FrameSet tagged_ = 0;
  std::array<u32, kBurstSize> tags_{};
  std::array<Packet, kBurstSize> packets_;
};

}  // namespace xb::dataplane
