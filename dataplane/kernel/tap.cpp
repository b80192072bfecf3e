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
  for (const Parcel& parcel : batch) {
    std::array<iovec, 1 + runtime::kMaxFragments> parts;
    int count = 0;
    parcel.packet->for_each_part([&](ByteSpan part) {
      parts[count++] = {part.data(), part.size()};
    });
    if (::writev(tap_->get(), parts.data(), count) < 0) {
      counters.drop(errno == EIO || errno == EBADFD ? DropCause::link_down : DropCause::refused);
    }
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
    const ssize_t size = ::read(tap_->get(), runtime::frame_pointer(data), kMaxFrameSize);
    if (size <= 0) {
      deleted_ = size < 0 && errno == EBADFD;
      break;
    }
    burst.add(data, size, data + kMaxFrameSize);
  }
  polls_to_skip_ = count == 0 ? kPollsBetweenTapReads : 0;
}

RxQueue::Wakeup TapQueue::prepare_to_sleep() {
  polls_to_skip_ = 0;
  // The fd of a deleted device is always ready, with an error.
  return {.fd = deleted_ ? -1 : tap_->get()};
}

}  // namespace xb::dataplane
