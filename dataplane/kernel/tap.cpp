#include "dataplane/kernel/tap.hpp"

#include <sys/uio.h>

namespace xb::dataplane {
namespace {

constexpr u32 kTapBurstSize = 32;
constexpr u32 kTapBufferSize = kMaxFrameSize + runtime::kXdpHeadroom;
// Looking costs a system call, which a port at full speed can afford only now and then.
constexpr u32 kPollsBetweenTapReads = 64;

}  // namespace

void TapOutlet::send(std::span<const Parcel> batch, QueueCounters& counters) {
  while (!batch.empty()) {
    Offloads offloads{};
    parts_.clear();
    parts_.add(writable_bytes_of(offloads));
    const u32 frames = parts_.add_packet(batch, offloads);
    if (::writev(tap_->get(), parts_.from(0).data(), static_cast<int>(parts_.count())) < 0) {
      counters.drop(errno == EIO || errno == EBADFD ? DropCause::link_down : DropCause::refused,
                    frames);
    }
    batch = batch.subspan(frames);
  }
}

Result<std::unique_ptr<TapQueue>> TapQueue::create(SharedFd tap) {
  LowMemory buffers = TRY(LowMemory::anonymous(kTapBurstSize * kTapBufferSize));
  return std::make_unique<TapQueue>(std::move(tap), std::move(buffers));
}

void TapQueue::receive(Burst& burst) {
  if (deleted_ || polls_to_skip_-- != 0) return;
  u32 count = 0;
  for (; count < kTapBurstSize; ++count) {
    const u32 data = buffers_.address() + count * kTapBufferSize + runtime::kXdpHeadroom;
    // The tap offers the stack no offloads, so these say nothing.
    const ssize_t size = ::read(tap_->get(), runtime::frame_pointer(data - sizeof(Offloads)),
                                sizeof(Offloads) + kMaxFrameSize);
    if (size <= 0) {
      deleted_ = size < 0 && errno == EBADFD;
      break;
    }
    burst.add(data, size - sizeof(Offloads), data + kMaxFrameSize);
  }
  polls_to_skip_ = count == 0 ? kPollsBetweenTapReads : 0;
}

RxQueue::Wakeup TapQueue::prepare_to_sleep() {
  polls_to_skip_ = 0;
  // The fd of a deleted device is always ready, with an error.
  return {.fd = deleted_ ? -1 : tap_->get()};
}

}  // namespace xb::dataplane
