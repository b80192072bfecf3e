#include "runtime/streams/ring.hpp"

#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <mutex>

namespace xb::runtime {
namespace {

// Held for a few instructions. It is in private memory, where no client can jam it, and ends with
// the process.
class alignas(64) ProducerLock {
 public:
  void lock() {
    constexpr u32 kSpinsBeforeYield = 200;
    // Pairs with the release in unlock().
    for (u32 spins = 0; held_.exchange(true, std::memory_order_acquire); ++spins) {
      if (spins < kSpinsBeforeYield) {
        __builtin_ia32_pause();
      } else {
        ::sched_yield();
      }
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

ProducerLock& lock_of(const Ring& ring) {
  static std::array<ProducerLock, 251> locks;
  return locks[reinterpret_cast<std::uintptr_t>(ring.memory()) / kPageSize % locks.size()];
}

u32 this_producer() {
  static const auto process = static_cast<u32>(::getpid());
  return process;
}

// As in the kernel, a reader that lags behind needs no wake-up: it will get here by itself.
bool asks_for_wake_up(const Ring& ring, const Ring::Record& record, u64 flags) {
  if ((flags & BPF_RB_FORCE_WAKEUP) != 0) return true;
  return (flags & BPF_RB_NO_WAKEUP) == 0 && ring.consumer() == record.position;
}

}  // namespace

std::optional<Ring::Record> reserve(const Ring& ring, u64 length) {
  constexpr u64 kMaxLength = UINT32_MAX / 4;
  if (length > kMaxLength || Ring::footprint(length) >= ring.size()) return std::nullopt;
  const Ring::Header busy = {static_cast<u32>(length) | BPF_RINGBUF_BUSY_BIT, this_producer()};

  const std::lock_guard lock(lock_of(ring));
  const u64 position = ring.producer();
  const u64 end = position + Ring::footprint(length);
  if (end - ring.consumer() >= ring.size()) return std::nullopt;
  // The release pairs with a reader's load of the position, after which it reads the header.
  ring.header(position).store(busy, std::memory_order_relaxed);
  ring.producer().store(end, std::memory_order_release);
  return Ring::Record{position, ring.payload(position, length)};
}

void commit(const Ring& ring, const Ring::Record& record, u64 flags, int doorbell) {
  ring.mirror(record);
  const u32 discarded = record.discarded ? BPF_RINGBUF_DISCARD_BIT : 0;
  ring.header(record.position) = {static_cast<u32>(record.payload.size()) | discarded, 0};

  const Bell bell = ring.bell();
  const bool rings = bell == Bell::on_any_record ||
                     (bell == Bell::on_wake_up && asks_for_wake_up(ring, record, flags));
  if (rings && ring.bell().exchange(Bell::rung) != Bell::rung) ::eventfd_write(doorbell, 1);
}

void Ring::discard_abandoned(u32 living_producer) const {
  const u64 end = producer();
  u64 position = consumer();
  if (end - position > size_) return;
  while (position < end) {
    Header found = header(position);
    // Once the reader has passed this place, it may hold anything.
    if (const u64 read_up_to = consumer(); read_up_to > position) {
      position = read_up_to;
      continue;
    }
    const u32 length = found.length();
    if (found.is_busy() && found.producer != living_producer) {
      header(position).compare_exchange_strong(found, {length | BPF_RINGBUF_DISCARD_BIT, 0});
    }
    position += std::min(footprint(length), end - position);
  }
}

}  // namespace xb::runtime
