#include "runtime/streams/ring.hpp"

#include <sys/eventfd.h>

#include <random>
#include <thread>

#include "base/shared_memory.hpp"
#include "base/versions/catch.hpp"
#include "runtime/streams/helpers.hpp"

namespace xb::runtime {
namespace {

// A ring between two pages that fault.
struct RingFixture {
  static constexpr u32 kSize = kPageSize;

  RingFixture() {
    REQUIRE(::mprotect(map.memory, ring_memory_size(kSize), PROT_READ | PROT_WRITE) == 0);
    host.doorbell = doorbell.get();
  }

  i64 output(u64 value, u64 flags = 0) {
    return xb_ringbuf_output(&execution, &map, &value, sizeof value, flags);
  }

  std::vector<u64> consume() {
    std::vector<u64> values;
    ring.consumer() = ring.for_each_committed(ring.consumer(), [&](const Ring::Record& record) {
      if (!record.discarded) values.push_back(*reinterpret_cast<u64*>(record.payload.data()));
    });
    return values;
  }

  [[nodiscard]] u64 doorbell_rings() const {
    eventfd_t count = 0;
    ::eventfd_read(doorbell.get(), &count);
    return count;
  }

  Mapping space = Mapping::anonymous(ring_memory_size(kSize) + 2 * kPageSize, PROT_NONE).value();
  Map map = {.shape = {.type = BPF_MAP_TYPE_RINGBUF, .max_entries = kSize},
             .memory = space.data() + kPageSize};
  Ring ring{map};
  Fd doorbell{::eventfd(0, EFD_NONBLOCK)};
  Host host;
  Execution execution = {.host = &host};
};

}  // namespace

TEST_CASE_METHOD(RingFixture, "the doorbell rings once, and only for a reader that waits") {
  output(1);
  CHECK(doorbell_rings() == 0);

  ring.bell() = Bell::on_wake_up;
  output(2);  // The reader lags behind.
  consume();
  output(3, BPF_RB_NO_WAKEUP);
  CHECK(doorbell_rings() == 0);
  output(4, BPF_RB_FORCE_WAKEUP);
  output(5, BPF_RB_FORCE_WAKEUP);
  CHECK(doorbell_rings() == 1);

  consume();
  ring.bell() = Bell::on_wake_up;
  output(6);
  CHECK(doorbell_rings() == 1);

  ring.bell() = Bell::on_any_record;
  output(7, BPF_RB_NO_WAKEUP);
  CHECK(doorbell_rings() == 1);
}

TEST_CASE_METHOD(RingFixture, "a record that a killed producer left does not block the ring") {
  output(1);
  REQUIRE(reserve(ring, 100));
  output(2);
  ring.discard_abandoned(::getpid());
  CHECK(consume() == std::vector<u64>{1});
  ring.discard_abandoned(::getpid() + 1);
  CHECK(consume() == std::vector<u64>{2});
}

TEST_CASE_METHOD(RingFixture, "each of several producers' records arrives once and in order") {
  constexpr u64 kThreads = 3, kRecords = 3000;
  std::vector<std::jthread> producers;
  producers.reserve(kThreads);
  for (u64 thread = 0; thread < kThreads; ++thread) {
    producers.emplace_back([this, thread](const std::stop_token& stop) {
      for (u64 next = 0; next < kRecords && !stop.stop_requested();) {
        if (output(next * kThreads + thread) == 0) {
          ++next;
        } else {
          std::this_thread::yield();
        }
      }
    });
  }
  std::array<u64, kThreads> expected{};
  for (u64 seen = 0; seen < kThreads * kRecords; std::this_thread::yield()) {
    for (const u64 value : consume()) {
      if (value / kThreads != expected[value % kThreads]++) FAIL("out of order: " << value);
      ++seen;
    }
  }
  CHECK(expected == std::array{kRecords, kRecords, kRecords});
}

TEST_CASE_METHOD(RingFixture, "whatever a client writes to a ring, all access stays within it") {
  std::mt19937_64 random(1);
  const auto scribble = [&] {
    for (int word = 0; word < 50; ++word) {
      const u64 index = random() % (ring_memory_size(kSize) / 8);
      reinterpret_cast<u64*>(map.memory)[index] = random() >> random() % 64;
    }
    ring.producer() = random() >> random() % 64;
    ring.consumer() = ring.producer() - random() % (2 * kSize);
  };
  const u8* const data = map.memory + kRingDataOffset;
  const auto is_within = [&](ByteView bytes) {
    return bytes.data() >= data && bytes.data() + bytes.size() <= data + 2 * kSize;
  };

  u32 reserved = 0, strayed = 0;
  for (int round = 0; round < 5000; ++round) {
    scribble();
    const u64 size = random() % (kSize + 16);
    if (void* payload = xb_ringbuf_reserve(&execution, &map, size, 0)) {
      ++reserved;
      strayed += !is_within({static_cast<u8*>(payload), size});
      scribble();
      xb_ringbuf_submit(&execution, payload, 0);
    }
    ring.discard_abandoned(0);
    ring.for_each_committed(ring.consumer(), [&](const Ring::Record& record) {
      strayed += !is_within(record.payload);
    });
  }
  CHECK(reserved > 0);
  CHECK(strayed == 0);
}

}  // namespace xb::runtime
