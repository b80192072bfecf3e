#include "dataplane/cpu_slots.hpp"

#include <thread>

#include "base/versions/catch.hpp"

namespace xb::dataplane {

TEST_CASE("a CPU slot has one holder at a time") {
  const auto objects = std::make_unique<runtime::Objects>();
  runtime::Host host;
  CpuSlots slots(*objects, host);
  constexpr u32 kRounds = 2000;
  u32 count = 0;
  const auto add = [&] {
    for (u32 round = 0; round < kRounds; ++round) {
      const CpuSlots::Held held = slots.hold(0);
      ++count;
    }
  };
  std::array threads{std::thread(add), std::thread(add), std::thread(add)};
  for (std::thread& thread : threads) thread.join();
  CHECK(count == threads.size() * kRounds);
}

TEST_CASE("a grace period outlasts the holder that it began with") {
  const auto objects = std::make_unique<runtime::Objects>();
  runtime::Host host;
  CpuSlots slots(*objects, host);
  std::atomic<bool> started = false;
  std::atomic<bool> let_go = false;
  bool was_let_go = false;
  std::thread waiter;
  {
    const CpuSlots::Held held = slots.hold(slots.count() - 1);
    CHECK(held.execution().cpu == slots.count() - 1);
    waiter = std::thread([&] {
      started = true;
      slots.synchronize();
      was_let_go = let_go;
    });
    while (!started) std::this_thread::yield();
    // Long enough for a grace period that does not wait to end.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    let_go = true;
  }
  waiter.join();
  CHECK(was_let_go);
}

}  // namespace xb::dataplane
