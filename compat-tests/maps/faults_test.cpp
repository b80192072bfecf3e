// Faults that users of other BPF runtimes have met.

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <numeric>
#include <thread>

#include "base/files.hpp"
#include "compat-tests/maps/specs.hpp"

namespace compat {
namespace {

// Repeats an action on a thread of its own for as long as it lives.
class Meanwhile {
 public:
  explicit Meanwhile(const std::function<void()>& action)
      : thread_([this, action] {
          while (!stop_) action();
        }) {}
  ~Meanwhile() {
    stop_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> stop_ = false;
  std::thread thread_;
};

}  // namespace

TEST_CASE("deleting one of two colliding keys does not hide the other") {
  // However they are hashed, the keys of a full map collide.
  constexpr u32 kKeys = 48;
  const Handle map = create_hash({.max_entries = kKeys});
  for (u32 key = 0; key < kKeys; ++key) must(update(map, key, key), "update");
  for (u32 gone = 0; gone < kKeys; ++gone) {
    REQUIRE_THAT(erase(map, gone), Succeeds());
    for (u32 key = gone + 1; key < kKeys; ++key) REQUIRE(value_at(map, key) == key);
  }
}

TEST_CASE("a per-CPU value has one slot for each possible CPU, at a stride of 8") {
  const u32 type = GENERATE(BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_PERCPU_HASH);
  const OnCpu confined(0);
  const Handle map = create_map({.type = type, .value_size = 4});
  std::vector<u64> written(xb::possible_cpus() + 1);
  std::iota(written.begin(), written.end(), 1);
  REQUIRE_THAT(update(map, 0, written), Succeeds());
  std::vector<u64> read(written.size(), 0);
  REQUIRE_THAT(lookup(map, 0, read.data()), Succeeds());
  written.back() = 0;
  CHECK(read == written);
}

TEST_CASE("a batch cannot delete a per-CPU element while it reads only one CPU's value") {
  const Handle map = create_map({.type = BPF_MAP_TYPE_PERCPU_HASH});
  abi::Attr attr{};
  attr.classic.batch.map_fd = map;
  attr.classic.batch.elem_flags = abi::kElementCpu;
  CHECK_THAT(bpf(BPF_MAP_LOOKUP_AND_DELETE_BATCH, attr), FailsWith(EINVAL));
}

TEST_CASE("under a signal storm each update applies exactly once") {
  constexpr u32 kValues = 2000;
  const Handle queue = create_map({BPF_MAP_TYPE_QUEUE, 0, 4, 2 * kValues});
  struct sigaction restart {};
  struct sigaction previous {};
  restart.sa_handler = [](int) {};
  restart.sa_flags = SA_RESTART;
  REQUIRE(::sigaction(SIGUSR1, &restart, &previous) == 0);
  u32 failures = 0;
  {
    std::atomic<u32> sent = 0;
    auto pause = 1us;
    // A trapped call that a signal finds still queued starts again. On a slow machine a steady
    // storm would find every one so, and this one eases while no call gets through.
    const Meanwhile storm([&, victim = ::pthread_self()] {
      const u32 before = sent;
      ::pthread_kill(victim, SIGUSR1);
      std::this_thread::sleep_for(pause);
      pause = sent == before ? std::min(2 * pause, 100'000us) : std::max(pause / 4, 1us);
    });
    for (; sent < kValues; ++sent) failures += !update(queue, nullptr, sent.load()).ok();
  }
  ::sigaction(SIGUSR1, &previous, nullptr);
  CHECK(failures == 0);
  u32 popped = 0;
  for (u32 value = 0; lookup_and_delete(queue, nullptr, &value).ok(); ++popped) {
    REQUIRE(value == popped);
  }
  CHECK(popped == kValues);
}

TEST_CASE("a client and a program that change the same keys see only values that were written") {
  const Object object = Object::load_only("users", "churn");
  const int map = object.map("table");
  const int program = object.program("churn");
  REQUIRE(verdict_of(program) == XDP_PASS);
  u32 torn = 0;
  {
    const Meanwhile worker([&] { test_run(program, {.repeat = 20'000}); });
    for (u32 round = 0; round < 1000; ++round) {
      const u32 key = round % 8;
      u64 value = 0;
      lookup(map, key, &value);
      torn += value >> 32 != static_cast<u32>(value);
      if (round % 3 == 0) {
        erase(map, key);
      } else {
        update(map, key, u64{round} << 32 | round);
      }
    }
    CHECK(wait_until([&] { return object.read<u64>("churned_rounds") > 1; }));
  }
  CHECK(torn == 0);
  CHECK(object.read<u64>("torn_values") == 0);
}

TEST_CASE("a spin lock excludes a client's BPF_F_LOCK and other programs") {
  using Guarded = std::array<u32, 17>;
  constexpr u32 kRepeat = 20'000;
  const Object object = Object::load_only("users", "count_under_lock");
  const int program = object.program("count_under_lock");
  REQUIRE(verdict_of(program) == XDP_PASS);
  std::atomic<u32> runs = 1;
  u32 uneven = 0;
  {
    const auto count = [&] { runs += test_run(program, {.repeat = kRepeat}).ok() ? kRepeat : 0; };
    const Meanwhile first(count);
    const Meanwhile second(count);
    for (int round = 0; round < 600; ++round) {
      Guarded value{};
      lookup(object.map("guarded"), 0, value.data(), BPF_F_LOCK);
      uneven += value.front() != value.back() || value[1] != 0;
    }
  }
  CHECK(uneven == 0);
  CHECK(value_at<Guarded>(object.map("guarded"), 0).front() == runs);
}

TEST_CASE("a batch that runs into a bad page counts the entries before it") {
  auto* pages = static_cast<u32*>(
      ::mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(::mprotect(pages + 1024, 4096, PROT_NONE) == 0);
  u32* keys = pages + 1024 - 5;
  std::iota(keys, keys + 5, 0);
  const Handle map = create_hash();
  abi::Attr attr{};
  attr.classic.batch = {.keys = address_of(keys),
                        .values = address_of(pages),
                        .count = 10,
                        .map_fd = static_cast<u32>(map.fd())};
  CHECK_THAT(bpf(BPF_MAP_UPDATE_BATCH, attr), FailsWith(EFAULT));
  CHECK(attr.classic.batch.count == 5);
  CHECK(value_at(map, 4) == 0);
  ::munmap(pages, 8192);
}

TEST_CASE("batches of many thousand entries arrive whole") {
  constexpr u32 kEntries = 30'000;
  const u32 type = GENERATE(BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_HASH);
  const Handle map = create_map({.type = type, .max_entries = kEntries});
  std::vector<u32> keys(kEntries + 1);
  std::vector<u32> values(kEntries + 1);
  std::iota(keys.begin(), keys.end(), 0);
  std::iota(values.begin(), values.end(), 7);
  u32 token = 0;
  abi::Attr attr{};
  auto& batch = attr.classic.batch;
  batch = {0,        address_of(&token),        address_of(keys.data()), address_of(values.data()),
           kEntries, static_cast<u32>(map.fd())};
  REQUIRE_THAT(bpf(BPF_MAP_UPDATE_BATCH, attr), Succeeds());

  std::fill(keys.begin(), keys.end(), 0);
  batch.count = kEntries + 1;
  REQUIRE_THAT(bpf(BPF_MAP_LOOKUP_BATCH, attr), FailsWith(ENOENT));
  REQUIRE(batch.count == kEntries);
  std::vector<bool> seen(kEntries);
  for (u32 index = 0; index < kEntries; ++index) {
    if (values[index] == keys[index] + 7) seen.at(keys[index]) = true;
  }
  CHECK(std::count(seen.begin(), seen.end(), true) == kEntries);
}

}  // namespace compat
