#include <array>
#include <atomic>
#include <set>
#include <thread>

#include "runtime/maps/lock.hpp"
#include "runtime/maps/lru_ages.hpp"
#include "runtime/maps/queue.hpp"
#include "runtime/maps/tests/test_map.hpp"

namespace xb::runtime {
namespace {

constexpr u32 kRounds = 20'000;

void run_together(std::initializer_list<std::function<void()>> tasks) {
  std::vector<std::thread> threads(tasks.begin(), tasks.end());
  for (std::thread& thread : threads) thread.join();
}

// Shows for which key it was written, and whether it is whole.
using Stamp = std::array<u64, 4>;
Stamp stamp(TestKey key, u64 round) { return {round, key.address, ~round, key.address + round}; }

// Each element of an LRU map is on one list or has never been taken, and is an entry if it says so.
void require_every_element(const TestMap& map) {
  const hash::Table table(map);
  std::set<u32> elements;
  u32 entries = 0;
  u32 untaken = 0;
  const auto collect = [&](const lru::List& list) {
    for (u32 element = list.oldest; element != 0; element = table.lru_node(element).newer) {
      const lru::Node& node = table.lru_node(element);
      REQUIRE(elements.insert(element).second);
      REQUIRE(holds(table, node.position, element) == (node.place != lru::kNowhere));
      entries += node.place != lru::kNowhere ? 1 : 0;
    }
  };
  for (u32 cpu = 0; cpu < map.shape.cpus; ++cpu) {
    collect(table.lru_cpu(cpu).batch);
    if (cpu != 0 && lru::has_common_lists(map.shape)) continue;
    const lru::Ages& ages = lru::ages_of(table, cpu);
    for (const lru::List& list : {ages.inactive, ages.active, ages.spare}) collect(list);
    untaken += lru::share_of(map.shape) - ages.fresh;
  }
  CHECK(elements.size() + untaken == map.shape.max_entries);
  CHECK(hash::count(map) == entries);
}

}  // namespace

TEST_CASE("readers miss no lasting key and see only values that were written", "[maps][threads]") {
  const u32 type = GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_LPM_TRIE);
  CAPTURE(type);
  // An LRU map with this much room evicts nothing.
  const TestMap map(test_shape(type, type == BPF_MAP_TYPE_LRU_HASH ? 1024 : 16, sizeof(Stamp)));
  const auto key_of = [](u32 number) { return TestKey::prefix(number % 16 * 0x1041); };
  const auto lasts = [](u32 number) { return number % 2 == 0; };
  for (u32 number = 0; number < 16; ++number) {
    const TestKey key = key_of(number);
    REQUIRE(map.put(&key, stamp(key, 0).data()) == 0);
  }

  std::atomic<u32> missed = 0;
  std::atomic<u32> invented = 0;
  std::atomic<u32> refused = 0;
  std::atomic<int> writers = 2;
  const auto write = [&](u32 cpu) {
    std::minstd_rand random(cpu + 1);
    for (u32 round = 0; round < kRounds; ++round) {
      const u32 number = random() >> 8;
      const TestKey key = key_of(number);
      if (!lasts(number) && round % 2 == 0) {
        map.remove(key);
      } else if (map.put(&key, stamp(key, round).data(), BPF_ANY, is_lru(map.shape) ? cpu : 0) !=
                 0) {
        ++refused;
      }
    }
    --writers;
  };
  const auto read = [&] {
    for (u32 number = 0; writers > 0; ++number) {
      const TestKey key = key_of(number);
      Stamp seen{};
      const bool copied = read_element(map, &key, seen.data()) == 0;
      if (lasts(number) && (!copied || map.find(&key) == nullptr)) ++missed;
      if (copied && seen != stamp(key, seen[0])) ++invented;
    }
  };
  run_together({[&] { write(0); }, read, [&] { write(1); }});
  CHECK(missed == 0);
  CHECK(invented == 0);
  CHECK(refused == 0);
}

TEST_CASE("writers on two CPUs keep an LRU map within its size", "[maps][threads]") {
  const u32 flags = GENERATE(0U, u32{BPF_F_NO_COMMON_LRU});
  const TestMap map(test_shape(BPF_MAP_TYPE_LRU_PERCPU_HASH, 64, 8, flags));
  std::atomic<u32> refused = 0;
  const auto insert = [&](u32 cpu) {
    for (u32 round = 0; round < kRounds / 4; ++round) {
      const TestKey key = TestKey::prefix(round * 2 + cpu);
      refused += map.put(key, round, BPF_NOEXIST, cpu) != 0 ? 1 : 0;
      if (round % 3 == 0) map.find(&key, cpu);
    }
  };
  run_together({[&] { insert(0); }, [&] { insert(1); }});
  CHECK(refused == 0);
  CHECK(map.keys().size() == hash::count(map));
  CHECK(hash::count(map) <= 64);
}

TEST_CASE("programs and clients that fight over LRU keys lose no element", "[maps][threads]") {
  const u32 entries = GENERATE(2, 24, 600);
  const u32 flags = GENERATE(0U, u32{BPF_F_NO_COMMON_LRU});
  CAPTURE(entries, flags);
  const TestMap map(test_shape(BPF_MAP_TYPE_LRU_HASH, entries, sizeof(Stamp), flags));
  std::atomic<u32> wrong = 0;
  const auto fight = [&](u32 cpu, bool is_client) {
    std::minstd_rand random(cpu + (is_client ? 3 : 1));
    for (u32 round = 0; round < kRounds; ++round) {
      const TestKey key = TestKey::prefix(random() % (3 * entries));
      Stamp value = stamp(key, round);
      if (round % 8 == 0) {
        const bool was_there = hash::take(map, &key, {}, value.data(), 0) == 0;
        wrong += was_there && value != stamp(key, value[0]) ? 1 : 0;
      } else if (round % 8 == 1) {
        map.find(&key, cpu);
      } else {
        const int error = is_client ? write_element(map, {&key, value.data(), BPF_ANY, cpu})
                                    : map.put(&key, value.data(), BPF_ANY, cpu);
        // As in the kernel, the few elements of a tiny map may all be between two lists.
        wrong += error != 0 && (entries > 2 || error != -ENOMEM) ? 1 : 0;
      }
    }
  };
  run_together({[&] { fight(0, false); }, [&] { fight(1, false); }, [&] { fight(0, true); }});
  CHECK(wrong == 0);
  const std::vector<TestKey> keys = map.keys();
  CHECK(std::set(keys.begin(), keys.end()).size() == hash::count(map));
  require_every_element(map);
}

TEST_CASE("a queue hands each value over once and in order", "[maps][threads]") {
  const TestMap map(test_shape(BPF_MAP_TYPE_QUEUE, 512));
  u64 out_of_order = 0;
  run_together({[&] {
                  for (u64 value = 0; value < kRounds; ++value) {
                    while (queue::xb_queue_push(&map, &value, BPF_ANY) != 0)
                      std::this_thread::yield();
                  }
                },
                [&] {
                  for (u64 expected = 0, value = 0; expected < kRounds; ++expected) {
                    while (queue::xb_queue_get(&map, &value, true) != 0) std::this_thread::yield();
                    out_of_order += value != expected ? 1 : 0;
                  }
                }});
  CHECK(out_of_order == 0);
}

TEST_CASE("BPF_F_LOCK excludes a program that holds the spin lock", "[maps][threads]") {
  struct Guarded {
    u32 first, lock, second, third;
  };
  MapShape shape = test_shape(BPF_MAP_TYPE_HASH, 1, sizeof(Guarded));
  shape.spin_lock_offset = offsetof(Guarded, lock);
  const TestMap map(shape);
  const TestKey key;
  const Guarded initial{};
  REQUIRE(map.put(&key, &initial) == 0);
  auto* shared = reinterpret_cast<Guarded*>(map.find(&key));

  u32 uneven = 0;
  run_together({[&] {
                  for (u32 round = 0; round < kRounds; ++round) {
                    const LockGuard lock(shared->lock);
                    shared->third = shared->second = ++shared->first;
                  }
                },
                [&] {
                  for (u32 round = 0; round < kRounds; ++round) {
                    Guarded seen{round, ~0U, round, round};
                    map.put(&key, &seen, BPF_F_LOCK);
                    read_element(map, &key, &seen, {}, BPF_F_LOCK);
                    uneven += seen.first != seen.third || seen.lock != 0 ? 1 : 0;
                  }
                }});
  CHECK(uneven == 0);
}

}  // namespace xb::runtime
