#include <sched.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <ctime>

#include "compat-tests/helpers/probe.hpp"

namespace compat {
namespace {

constexpr i64 kMostRounds = 8 * 1024 * 1024;

i64 now_on(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

TEST_CASE("bpf_loop counts its rounds, stops when told, and has a limit") {
  Transcript transcript;
  Probe probe("control", "loop");
  CHECK(probe.run({10, 0, -1}).results[1] == 45);
  CHECK(probe.run({10, 0, 3}).results[0] == 4);
  for (const i64 count : {0L, 1L, kMostRounds, kMostRounds + 1, -1L, (1L << 32) + 2}) {
    probe.compare(transcript, {count, 0, -1});
    probe.compare(transcript, {count, 0, 0});
    probe.compare(transcript, {count, 1, -1});
  }
}

TEST_CASE("a kfunc that is newer than the kernel is refused at load") {
  const auto loads = [](const char* object, const char* program) {
    return Object::open(object).load_alone(program).ok();
  };
  CHECK(loads("control", "iterate") == kernel_at_least(6, 4));
  CHECK(loads("dynptrs", "narrow") == kernel_at_least(6, 5));
  CHECK(loads("frames", "pull_data") == kernel_at_least(6, 18));
}

TEST_CASE("a numeric iterator covers its range once, even at the ends of int") {
  SKIP_BEFORE_LINUX(6, 4, "numeric iterators");
  Transcript transcript;
  Probe probe("control", "iterate");
  CHECK(probe.run({-2, 5}).results[1] == 7);
  for (const std::vector<i64>& range : std::vector<std::vector<i64>>{{0, 0},
                                                                     {1, 0},
                                                                     {-5, -1},
                                                                     {kIntMin, kIntMin + 2},
                                                                     {kIntMax - 2, kIntMax},
                                                                     {kIntMax, kIntMax},
                                                                     {kIntMin, kIntMax},
                                                                     {0, kMostRounds},
                                                                     {-1, kMostRounds}}) {
    probe.compare(transcript, range);
  }
}

TEST_CASE("the clocks are the host's") {
  Probe probe("control", "machine");
  const std::array clocks{CLOCK_MONOTONIC, CLOCK_BOOTTIME, CLOCK_MONOTONIC_COARSE, CLOCK_TAI};
  for (size_t i = 0; i < clocks.size(); ++i) {
    const i64 before = now_on(clocks[i]);
    const i64 seen = probe.run({}).results[i];
    CHECK(before <= seen);
    CHECK(seen <= now_on(clocks[i]));
  }
}

TEST_CASE("jiffies count the coarse clock's ticks from five minutes before the wrap") {
  timespec tick{};
  ::clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  const double hertz = std::round(1e9 / tick.tv_nsec);
  Probe probe("control", "machine");
  const exchange& io = probe.run({});
  const double uptime = (io.results[4] - (i64{1} << 32)) / hertz + 300;
  CHECK(uptime == Approx(io.results[2] / 1e9).epsilon(0.001).margin(5));
}

TEST_CASE("a test run happens on the caller's CPU") {
  Probe probe("control", "machine");
  cpu_set_t allowed;
  ::sched_getaffinity(0, sizeof(allowed), &allowed);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const OnCpu pinned(cpu);
    const exchange& io = probe.run({});
    CHECK(io.results[5] == cpu);
    const std::string node = "/sys/devices/system/node/node" + std::to_string(io.results[6]);
    CHECK((io.results[6] == 0 || ::access(node.c_str(), F_OK) == 0));
  }
}

TEST_CASE("random numbers have 32 fair bits") {
  Probe probe("control", "random_bits");
  probe.first = {};
  u32 counts[64];
  std::memcpy(counts, probe.run({}, {.repeat = 10'000}).first, sizeof(counts));
  for (int bit = 0; bit < 64; ++bit) {
    CAPTURE(bit);
    CHECK(counts[bit] == Approx(bit < 32 ? 5000 : 0).margin(bit < 32 ? 400 : 0));
  }
}

}  // namespace compat
