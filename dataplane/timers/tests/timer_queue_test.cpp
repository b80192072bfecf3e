#include "dataplane/timers/timer_queue.hpp"

#include <limits>

#include "base/versions/catch.hpp"

namespace xb::dataplane {

TEST_CASE("a timer has one visit, the earliest that was asked for") {
  TimerQueue queue;
  for (const u64 time : {30, 10, 20}) queue.add({.time = time, .place = {1, 8}});
  CHECK(queue.take_due(0).value().time == 10);
  CHECK_FALSE(queue.take_due(0));
}

TEST_CASE("visits come when they are due, in order, each on its CPU") {
  TimerQueue queue;
  queue.add({.time = std::numeric_limits<u64>::max(), .place = {1, 0}, .cpu = 0});
  queue.add({.time = 2, .place = {1, 16}, .cpu = 0});
  queue.add({.time = 1, .place = {2, 16}, .cpu = 3});
  CHECK(queue.wait_until_due() == 3U);
  CHECK_FALSE(queue.take_due(0));
  CHECK(queue.take_due(3).value().place.map_id == 2);
  CHECK(queue.take_due(0).value().time == 2);
  CHECK_FALSE(queue.take_due(0));
  queue.close();
  CHECK_FALSE(queue.wait_until_due());
}

}  // namespace xb::dataplane
