#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>

#include "base/wire.hpp"
#include "runtime/xdp_frame.hpp"

// How workers hand copies of frames to `xdp-broker capture`. Neither side trusts the other.
namespace xb::protocol {

// A frame before and after the program.
struct CapturedFrame {
  static constexpr u32 kSnapLength = 9216;
  struct Copy {
    u32 length;  // Of the whole frame.
    u8 bytes[kSnapLength];

    void take(const runtime::XdpFrame& frame) {
      length = 0;
      append(frame.md.data, frame.md.data_end - frame.md.data);
      for (u32 index = 0; index < frame.fragment_count; ++index) {
        append(frame.fragments[index].data, frame.fragments[index].size);
      }
    }

    void append(u32 address, u32 size) {
      const u32 at = std::min(length, kSnapLength);
      std::memcpy(bytes + at, runtime::frame_pointer(address), std::min(size, kSnapLength - at));
      length += size;
    }
  };

  u64 nanoseconds;  // Since the epoch.
  u32 queue;
  u32 verdict;
  Copy before;
  Copy after;
};

// One worker writes it, and never waits. The shared memory holds one for each possible CPU.
class CaptureRing {
 public:
  // Null if the reader has fallen behind.
  CapturedFrame* begin(const runtime::XdpFrame& frame) {
    if (written_ - read_ >= kSlots) {
      ++lost_;
      return nullptr;
    }
    CapturedFrame& slot = slots_[written_ % kSlots];
    timespec now{};
    ::clock_gettime(CLOCK_REALTIME, &now);
    slot.nanoseconds = now.tv_sec * u64{1'000'000'000} + now.tv_nsec;
    slot.queue = frame.md.rx_queue_index;
    slot.before.take(frame);
    return &slot;
  }

  void finish(CapturedFrame& slot, const runtime::XdpFrame& frame, u32 verdict) {
    slot.after.take(frame);
    slot.verdict = verdict;
    ++written_;
  }

  // For the reader. Null if it is empty.
  [[nodiscard]] const CapturedFrame* front() const {
    return read_ == written_ ? nullptr : &slots_[read_ % kSlots];
  }
  void pop() { ++read_; }
  [[nodiscard]] u64 lost() const { return lost_; }

 private:
  static constexpr u32 kSlots = 4096;

  alignas(64) std::atomic<u32> written_;
  std::atomic<u64> lost_;
  alignas(64) std::atomic<u32> read_;
  alignas(64) CapturedFrame slots_[kSlots];
};

// Starts capturing on a port, in place of any other capture there. No memory stops it.
struct CapturePort {
  u32 port = 0;
  SharedFd memory;
  XB_WIRE_FIELDS(port, memory)
};

}  // namespace xb::protocol
