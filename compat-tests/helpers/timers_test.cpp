#include <bpf/libbpf.h>
#include <sched.h>
#include <unistd.h>

#include <ctime>

#include "compat-tests/helpers/probe.hpp"

namespace compat {
namespace {

constexpr i64 kMillisecond = 1'000'000;
constexpr i64 kAnHour = 3'600'000 * kMillisecond;

struct TimedEntry {
  u64 fired, rounds_left, key, cpu, fired_at;
  i64 own_cancel;
  bpf_timer timer;
};

class TimerMap {
 public:
  explicit TimerMap(bpf_map_type type) : probe_(open_as(type), "operate") {}

  void put(u32 key, const TimedEntry& entry = {}) { must(update(fd(), key, entry), "update"); }
  [[nodiscard]] TimedEntry at(u32 key) const { return value_at<TimedEntry>(fd(), key); }
  [[nodiscard]] int fd() const { return probe_.object().map("timers"); }

  [[nodiscard]] u32 program_id() const { return id_of(probe_.object().program("operate")); }

  int init(u32 key, i64 clock = CLOCK_MONOTONIC) { return operate({0, key, clock}); }
  int set_callback(u32 key) { return operate({1, key}); }
  int start(u32 key, i64 time, i64 flags = 0) { return operate({2, key, time, flags}); }
  int cancel(u32 key) { return operate({3, key}); }

  void prepare(u32 key, const TimedEntry& entry = {}) {
    put(key, entry);
    REQUIRE(init(key) == 0);
    REQUIRE(set_callback(key) == 0);
  }

  [[nodiscard]] bool fires(u32 key, u64 times = 1) const {
    return wait_until([&] { return at(key).fired == times; });
  }

 private:
  static Object open_as(bpf_map_type type) {
    Object object = Object::open("timers");
    bpf_map__set_type(bpf_object__find_map_by_name(object.get(), "timers"), type);
    return object;
  }

  int operate(const std::vector<i64>& args) {
    probe_.run(args);
    must(probe_.last_run(), "test run");
    return static_cast<int>(probe_.last_run().retval);
  }

  Probe probe_;
};

i64 time_on(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * 1000 * kMillisecond + now.tv_nsec;
}

}  // namespace

TEST_CASE("a timer must be initialised and given a callback, in that order") {
  TimerMap timers(BPF_MAP_TYPE_HASH);
  timers.put(1);
  CHECK(timers.set_callback(1) == -EINVAL);
  CHECK(timers.start(1, 0) == -EINVAL);
  CHECK(timers.cancel(1) == -EINVAL);
  CHECK(timers.init(1, CLOCK_TAI) == -EINVAL);
  CHECK(timers.init(1, 16 + CLOCK_MONOTONIC) == -EINVAL);
  CHECK(timers.init(1) == 0);
  CHECK(timers.init(1, CLOCK_BOOTTIME) == -EBUSY);
  CHECK(timers.start(1, 0) == -EINVAL);
  CHECK(timers.cancel(1) == 0);
  CHECK(timers.set_callback(1) == 0);
  CHECK(timers.start(1, kAnHour, 4) == -EINVAL);
  CHECK(timers.start(1, kAnHour) == 0);
  CHECK(timers.cancel(1) == 1);
  CHECK(timers.cancel(1) == 0);
  // Cancelling forgets the callback.
  CHECK(timers.start(1, 0) == -EINVAL);
}

TEST_CASE("a timer's callback gets its element, may restart it, and cannot cancel it") {
  TimerMap timers(GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_ARRAY));
  timers.prepare(5, {.rounds_left = 3});
  REQUIRE(timers.start(5, 0) == 0);
  REQUIRE(timers.fires(5, 4));
  CHECK(timers.at(5).key == 5);
  CHECK(timers.at(5).own_cancel == -EDEADLK);
  CHECK(timers.cancel(5) == 0);
}

TEST_CASE("the latest start of a timer decides when it fires") {
  TimerMap timers(BPF_MAP_TYPE_HASH);
  timers.prepare(1);
  REQUIRE(timers.start(1, kAnHour) == 0);
  REQUIRE(timers.start(1, 20 * kMillisecond) == 0);
  const i64 put_off_at = time_on(CLOCK_MONOTONIC);
  REQUIRE(timers.start(1, 60 * kMillisecond) == 0);
  CHECK(wait_until([&] { return i64(timers.at(1).fired_at) >= put_off_at + 60 * kMillisecond; }));
}

TEST_CASE("an absolute, pinned timer fires at its time, on its CPU") {
  SKIP_UNLESS(behaves_as_at_least(6, 7), "Linux before 6.7 lacks pinned timers");
  const int cpu = ::sched_getcpu();
  const OnCpu pinned(cpu);
  TimerMap timers(BPF_MAP_TYPE_ARRAY);
  timers.prepare(0);
  const i64 earliest = time_on(CLOCK_MONOTONIC) + 20 * kMillisecond;
  const i64 flags = abi::kTimerAbsolute | abi::kTimerCpuPin;
  REQUIRE(timers.start(0, earliest, flags) == 0);
  REQUIRE(timers.fires(0));
  CHECK(i64(timers.at(0).fired_at) >= earliest);
  CHECK(int(timers.at(0).cpu) == cpu);
}

TEST_CASE("replacing an element frees its timer") {
  TimerMap timers(GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_ARRAY));
  timers.prepare(1);
  timers.prepare(2);
  REQUIRE(timers.start(1, 30 * kMillisecond) == 0);
  timers.put(1);
  REQUIRE(timers.start(2, 40 * kMillisecond) == 0);
  REQUIRE(timers.fires(2));
  CHECK(timers.at(1).fired == 0);
  CHECK(timers.init(1) == 0);
}

TEST_CASE("a timer keeps its callback's program, until the element or the map's last fd goes") {
  std::optional<TimerMap> timers(BPF_MAP_TYPE_HASH);
  timers->prepare(1, {.rounds_left = u64{1} << 40});
  REQUIRE(timers->start(1, 0) == 0);
  Handle map(::dup(timers->fd()));
  const u32 program = timers->program_id();
  const auto is_loaded = [&] { return open_by_id(BPF_PROG_GET_FD_BY_ID, program).ok(); };
  timers.reset();

  CHECK(is_loaded());
  const u64 fired = value_at<TimedEntry>(map, 1U).fired;
  CHECK(wait_until([&] { return value_at<TimedEntry>(map, 1U).fired > fired + 10; }));
  if (GENERATE(true, false)) {
    REQUIRE_THAT(erase(map, 1U), Succeeds());
  } else {
    map.close();
  }
  CHECK(wait_until([&] { return !is_loaded(); }));
}

}  // namespace compat
