#include <map>
#include <set>

#include "runtime/maps/bloom.hpp"
#include "runtime/maps/hash_slots.hpp"
#include "runtime/maps/memory.hpp"
#include "runtime/maps/redirect.hpp"
#include "runtime/maps/tests/test_map.hpp"

namespace xb::runtime {
namespace {

// Keys of one bucket and one tag.
std::vector<TestKey> colliding_keys(const Map& map, u32 count) {
  const hash::Table table(map);
  std::vector<TestKey> keys;
  for (TestKey key; keys.size() < count; ++key.address) {
    const u32 hash = table.hash_of(&key);
    if (table.home_of(hash) == table.layout.buckets - 1 && hash::tag_of(hash) == 1) {
      keys.push_back(key);
    }
  }
  return keys;
}

u32 overflowed_buckets(const Map& map) {
  const hash::Table table(map);
  u32 count = 0;
  for (u32 index = 0; index < table.layout.buckets; ++index) {
    count += table.bucket(index).overflow != 0 ? 1 : 0;
  }
  return count;
}

}  // namespace

TEST_CASE("deleting a colliding key hides no other, and leaves no trace", "[maps]") {
  const TestMap map(test_shape(BPF_MAP_TYPE_HASH, 40));
  const std::vector<TestKey> keys = colliding_keys(map, 40);
  for (const TestKey key : keys) REQUIRE(map.put(key, key.address) == 0);
  CHECK(overflowed_buckets(map) == 3);
  for (size_t gone = 0; gone < keys.size(); ++gone) {
    REQUIRE(map.remove(keys[gone]) == 0);
    REQUIRE_FALSE(map.get(keys[gone]));
    for (size_t left = gone + 1; left < keys.size(); ++left) {
      REQUIRE(map.get(keys[left]) == keys[left].address);
    }
  }
  CHECK(overflowed_buckets(map) == 0);
}

TEST_CASE("a hash map agrees with std::map", "[maps]") {
  constexpr u32 kCapacity = 100;
  const TestMap map(test_shape(BPF_MAP_TYPE_HASH, kCapacity));
  std::map<TestKey, u64> model;
  std::mt19937 random(1);
  for (u64 step = 0; step < 20'000; ++step) {
    const TestKey key = TestKey::prefix(random() % 160);
    const auto known = model.find(key);
    REQUIRE(map.get(key) == (known != model.end() ? std::optional(known->second) : std::nullopt));
    if (random() % 3 == 0) {
      REQUIRE(map.remove(key) == (model.erase(key) != 0 ? 0 : -ENOENT));
    } else if (known == model.end() && model.size() == kCapacity) {
      REQUIRE(map.put(key, step) == -E2BIG);
    } else {
      REQUIRE(map.put(key, model[key] = step) == 0);
    }
  }
  const std::vector<TestKey> keys = map.keys();
  CHECK(std::set(keys.begin(), keys.end()).size() == model.size());
}

TEST_CASE("every byte of a key counts, and none beyond it", "[maps]") {
  for (u32 size = 1; size <= 41; ++size) {
    MapShape shape = test_shape(BPF_MAP_TYPE_HASH, 64);
    shape.key_size = size;
    const TestMap map(shape);
    const u64 value = 1;
    Bytes key(size + 1);
    REQUIRE(map.put(key.data(), &value) == 0);
    for (u32 index = 0; index <= size; ++index) {
      key[index] = 1;
      REQUIRE((map.find(key.data()) != nullptr) == (index == size));
      key[index] = 0;
    }
  }
}

TEST_CASE("regular keys spread over the buckets under any seed", "[maps]") {
  constexpr u32 kKeys = 6000;
  std::mt19937_64 random(2);
  for (const u32 stride : {1U, 1U << 8, 1U << 16}) {
    for (int round = 0; round < 4; ++round) {
      TestMap map(test_shape(BPF_MAP_TYPE_HASH, kKeys));
      map.seed = random();
      for (u32 index = 0; index < kKeys; ++index) map.put(TestKey::prefix(index * stride), 0);
      CHECK(hash::count(map) == kKeys);
      CHECK(overflowed_buckets(map) < 25);
    }
  }
}

TEST_CASE("a replaced value stays as it was for who still points at it", "[maps]") {
  const u32 type = GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_LPM_TRIE);
  const TestMap map(test_shape(type, 8));
  const TestKey key;
  REQUIRE(map.put(key, 1) == 0);
  const u8* old = map.find(&key);
  REQUIRE(map.put(key, 2) == 0);
  CHECK(read_unaligned<u64>(old) == 1);
  CHECK(map.get(key) == 2);
}

TEST_CASE("a lookup saves an LRU map's entry, and a client's read does not", "[maps]") {
  const TestMap map(test_shape(BPF_MAP_TYPE_LRU_HASH, 64));
  const TestKey used = TestKey::prefix(1);
  const TestKey read = TestKey::prefix(2);
  map.put(used, 1);
  map.put(read, 2);
  u64 value = 0;
  for (u32 flow = 3; flow < 1000; ++flow) {
    REQUIRE(map.get(used) == 1);
    read_element(map, &read, &value);
    REQUIRE(map.put(TestKey::prefix(flow), flow) == 0);
  }
  CHECK_FALSE(map.get(read));
}

TEST_CASE("a million entries take less memory than in the kernel", "[maps]") {
  constexpr u64 kEntries = 1U << 20;
  constexpr u64 kKernelOverhead = 48 + 16;  // An element's header and a bucket.
  for (const u32 type : {BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH}) {
    CHECK(memory_size(test_shape(type, kEntries)) < kEntries * (8 + 8 + kKernelOverhead));
  }
}

TEST_CASE("a hash map of any size takes at most twice the kernel's memory", "[maps]") {
  constexpr u64 kKernelOverhead = 48 + 16;
  const u32 type = GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_PERCPU_HASH, BPF_MAP_TYPE_LRU_HASH,
                            BPF_MAP_TYPE_LRU_PERCPU_HASH);
  for (const u32 entries : {1, 2, 31, 32, 96, 129, 5000}) {
    for (const u32 value_size : {8, 400, 32768}) {
      CAPTURE(type, entries, value_size);
      const MapShape shape = test_shape(type, entries, value_size);
      const u64 values = is_per_cpu(shape) ? shape.cpus : 1;
      // The kernel's plain hash map has a spare element for each CPU.
      const u64 elements = entries + (type == BPF_MAP_TYPE_HASH ? shape.cpus : 0);
      const u64 kernel = elements * (kKernelOverhead + sizeof(TestKey) + values * value_size);
      u64 ours = 0;
      for (const Extent& extent : used_extents(shape)) ours += extent.size;
      CHECK(ours <= 2 * kernel + (3 + values) * kPageSize);
    }
  }
}

TEST_CASE("a redirect finds what a devmap hash holds, under small keys and large", "[maps]") {
  const TestMap map({BPF_MAP_TYPE_DEVMAP_HASH, sizeof(u32), sizeof(u32), 1, 0, 2});
  const u32 key = GENERATE(0U, hash::kFrontKeys - 1, hash::kFrontKeys);
  const u32 other = 5;
  const auto put = [&](u32 at, u32 ifindex, u64 flags) {
    const DeviceValue value = {ifindex, ifindex + 1, ifindex, ifindex + 2};
    return write_element(map, {&at, &value, flags});
  };
  REQUIRE(put(key, 10, BPF_ANY) == 0);
  REQUIRE(put(key, 20, BPF_ANY) == 0);
  REQUIRE(put(key, 30, BPF_NOEXIST) == -EEXIST);
  REQUIRE(put(other, 40, BPF_ANY) == -E2BIG);
  const RedirectEntry entry = find_redirect_entry(map, key);
  CHECK(std::tuple(entry.target, entry.program_id, entry.network) == std::tuple(20U, 21U, 22U));
  CHECK(find_redirect_entry(map, other).target == 0);
  REQUIRE(erase_element(map, &key) == 0);
  CHECK(find_redirect_entry(map, key).target == 0);
}

TEST_CASE("a bloom filter has no false negatives and few false positives", "[maps]") {
  constexpr u64 kValues = 2000;
  const TestMap map(test_shape(BPF_MAP_TYPE_BLOOM_FILTER, kValues));
  const auto count_present = [&](u64 first) {
    u64 count = 0;
    for (u64 value = first; value < first + kValues; ++value) {
      count += bloom::peek(map, &value) == 0 ? 1 : 0;
    }
    return count;
  };
  for (u64 value = 0; value < kValues; ++value) bloom::push(map, &value, BPF_ANY);
  CHECK(count_present(0) == kValues);
  CHECK(count_present(kValues) < kValues / 25);
}

TEST_CASE("a map without keys has nothing to erase", "[maps]") {
  const TestMap queue({.type = BPF_MAP_TYPE_QUEUE, .value_size = 4, .max_entries = 1});
  CHECK(erase_element(queue, nullptr) == -EINVAL);
}

}  // namespace xb::runtime
