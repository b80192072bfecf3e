#pragma once

#include <algorithm>
#include <cstring>

#include "base/bytes.hpp"
#include "runtime/xdp_frame.hpp"

namespace xb::dataplane {

using runtime::kKernelBufferSpace;
constexpr u32 kMaxFrameSize = (1 + runtime::kMaxFragments) * (kPageSize - runtime::kXdpHeadroom);

// The longest frame that the kernel forwards to an interface: Ethernet and one VLAN header more.
constexpr u32 max_frame_size(u32 mtu) { return mtu + 18; }

// One frame on its way through a worker. Its buffers belong to the queue that received it, unless
// an outlet takes them.
struct alignas(64) Packet {
  Packet() { frame.fragments = fragments; }
  Packet(const Packet&) = delete;
  Packet& operator=(const Packet&) = delete;

  // Makes this a frame of one buffer, with the usual headroom before `data`.
  XB_INLINE void reset(u32 data, u32 size, u32 buffer_end, const void* buffer_kind) {
    frame.reset(data, data + size, buffer_end);
    frame.fragment_count = 0;
    home = buffer_kind;
    received_fragments = 0;
    taken = false;
    partial_checksum = false;
    gro = false;
    vlan_tag = 0;
  }

  void append(const runtime::Fragment& fragment) {
    fragments[frame.fragment_count++] = fragment;
    ++received_fragments;
  }

  [[nodiscard]] XB_INLINE u32 linear_size() const { return frame.md.data_end - frame.md.data; }
  [[nodiscard]] ByteSpan linear_part() const {
    return {runtime::frame_pointer(frame.md.data), linear_size()};
  }

  [[nodiscard]] XB_INLINE u32 size() const {
    u32 total = linear_size();
    for (u32 i = 0; i < frame.fragment_count; ++i) total += fragments[i].size;
    return total;
  }

  // Whether an outlet that uses this kind of buffer may send them as they are.
  [[nodiscard]] XB_INLINE bool can_move_to(const void* buffer_kind) const {
    return home == buffer_kind && frame.fragment_count == received_fragments;
  }

  // There is room, since no program can use all of the headroom.
  void put_tag_back() {
    constexpr u32 kAddressesSize = 12;
    const u8* addresses = runtime::frame_pointer(frame.md.data);
    frame.md.data -= sizeof(vlan_tag);
    std::memmove(runtime::frame_pointer(frame.md.data), addresses, kAddressesSize);
    std::memcpy(runtime::frame_pointer(frame.md.data + kAddressesSize), &vlan_tag,
                sizeof(vlan_tag));
  }

  template <typename Visit>
  void for_each_part(Visit visit) const {
    visit(linear_part());
    for (u32 i = 0; i < frame.fragment_count; ++i) {
      visit(ByteSpan(runtime::frame_pointer(fragments[i].data), fragments[i].size));
    }
  }

  // Fills `target` with the frame's bytes from `offset` on, which it must have.
  void copy_out(size_t offset, ByteSpan target) const {
    for_each_part([&](ByteView part) {
      const size_t skipped = std::min(offset, part.size());
      const size_t count = std::min(part.size() - skipped, target.size());
      std::memcpy(target.data(), part.data() + skipped, count);
      offset -= skipped;
      target = target.subspan(count);
    });
  }

  runtime::XdpFrame frame;
  const void* home = nullptr;  // Names the kind of its buffers; null if they may not be taken.
  void* handle = nullptr;      // For the queue that received it.
  u8 received_fragments = 0;
  bool taken = false;
  bool partial_checksum = false;  // Its sender left the checksum for a device to finish.
  bool gro = false;               // It may be joined with the segments that follow it.
  u32 vlan_tag = 0;               // One that came beside it, as on a wire. Only the stack gets it.
  runtime::Fragment fragments[runtime::kMaxFragments];
};

}  // namespace xb::dataplane
