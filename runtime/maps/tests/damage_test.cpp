#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>

#include "runtime/maps/lock.hpp"
#include "runtime/maps/queue.hpp"
#include "runtime/maps/released.hpp"
#include "runtime/maps/tests/test_map.hpp"

namespace xb::runtime {
namespace {

using Contents = std::map<TestKey, u64>;

// Every state that `change` takes the map's memory through. It runs in a child, one instruction at
// a time, and so each state is what a SIGKILL would leave.
std::vector<Bytes> states_during(const TestMap& map, const std::function<void()>& change) {
  std::vector<Bytes> states = {Bytes(map.bytes().begin(), map.bytes().end())};
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 && ::raise(SIGSTOP) == 0) change();
    ::kill(::getpid(), SIGKILL);
  }
  for (int status = 0; ::waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
    if (std::memcmp(states.back().data(), map.memory, map.bytes().size()) != 0) {
      states.emplace_back(map.bytes().begin(), map.bytes().end());
    }
    ::ptrace(PTRACE_SINGLESTEP, child, nullptr, nullptr);
  }
  REQUIRE(states.size() > 3);
  return states;
}

Contents contents_of_map(const TestMap& map) {
  Contents contents;
  for (const TestKey key : map.keys()) read_element(map, &key, &contents[key]);
  return contents;
}

// It can still be emptied and filled, and no two keys share an element.
void require_whole_capacity(const TestMap& map) {
  for (const TestKey key : map.keys()) map.remove(key);
  REQUIRE(map.keys().empty());
  const u32 capacity = map.shape.max_entries;
  const u32 lasting = is_lru(map.shape) ? capacity / 2 : capacity;
  for (const u64 offset : {100, 200}) {
    for (u32 number = 0; number < lasting; ++number) {
      REQUIRE(map.put(TestKey::prefix(number << 20), offset + number) == 0);
    }
  }
  for (u32 number = 0; number < lasting; ++number) {
    REQUIRE(map.get(TestKey::prefix(number << 20)) == 200 + number);
  }
  for (u32 number = 0; number < 2 * capacity; ++number) {
    REQUIRE((map.put(TestKey::prefix(number + 1), 0) == 0) == is_lru(map.shape));
  }
}

// Wherever `change` is killed, each key is as it was before or as it would be after.
void require_recovery(const TestMap& map, const std::function<void()>& change) {
  const Contents before = contents_of_map(map);
  const std::vector<Bytes> states = states_during(map, change);
  const Contents after = contents_of_map(map);
  REQUIRE(before != after);
  const auto has = [](const Contents& contents, const Contents::value_type& entry) {
    return std::find(contents.begin(), contents.end(), entry) != contents.end();
  };
  for (size_t index = 0; index < states.size(); ++index) {
    CAPTURE(index);
    std::copy(states[index].begin(), states[index].end(), map.memory);
    for (const auto& [key, value] : before) {
      if (!after.contains(key)) continue;
      const std::optional<u64> seen = map.get(key);
      REQUIRE((seen == value || seen == after.at(key)));
    }
    for (const auto& entry : contents_of_map(map))
      REQUIRE((has(before, entry) || has(after, entry)));
    require_whole_capacity(map);
  }
  std::copy(states.back().begin(), states.back().end(), map.memory);
}

void use_in_every_way(const TestMap& map, std::mt19937& random) {
  const TestKey key = TestKey::prefix(random() % 64 << (random() % 27), random() % 34);
  std::array<u64, 2> value{};
  TestKey next;
  if (structure_of(map.shape) == Structure::queue) {
    queue::xb_queue_push(&map, value.data(), BPF_EXIST);
    queue::xb_queue_get(&map, value.data(), random() % 2 == 0);
    return;
  }
  const u8* found = map.find(&key);
  REQUIRE((found == nullptr || (found >= map.memory && found + 8 <= &*map.bytes().end())));
  read_element(map, &key, value.data());
  next_key(map, random() % 2 == 0 ? &key : nullptr, &next);
  map.put(key, 1, BPF_ANY, is_lru(map.shape) ? random() % 2 : 0);
  map.remove(next);
}

}  // namespace

TEST_CASE("a hash map's writer may be killed at any instruction", "[maps][kill]") {
  const u32 type = GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH);
  const TestMap map(test_shape(type, type == BPF_MAP_TYPE_HASH ? 32 : 8));
  for (u32 number = 0; number < 8; ++number) map.put(TestKey::prefix(number), number);
  require_recovery(map, [&] { map.put(TestKey::prefix(8), 8); });
  require_recovery(map, [&] { map.put(TestKey::prefix(9), 9); });
  require_recovery(map, [&] { map.put(TestKey::prefix(7), 70); });
  require_recovery(map, [&] { map.remove(TestKey::prefix(6)); });
}

TEST_CASE("an LPM trie's writer may be killed at any instruction", "[maps][kill]") {
  const TestMap map(test_shape(BPF_MAP_TYPE_LPM_TRIE, 8));
  const TestKey parting = TestKey::prefix(0x0a010400, 23);
  const TestKey covering = TestKey::prefix(0x0a010000, 16);
  map.put(TestKey::prefix(0x0a000000, 8), 1);
  map.put(TestKey::prefix(0x0a010200, 24), 2);
  map.put(TestKey::prefix(0x0a010000, 18), 7);
  if (GENERATE(false, true)) admit_released_code(map);
  require_recovery(map, [&] { map.put(parting, 3); });
  require_recovery(map, [&] { map.put(covering, 4); });
  require_recovery(map, [&] { map.put(covering, 5); });
  require_recovery(map, [&] { map.remove(parting); });
  require_recovery(map, [&] { map.put(TestKey::prefix(0, 0), 6); });
}

TEST_CASE("a trie keeps its prefixes if it is left half flattened", "[maps][kill]") {
  const TestMap map(test_shape(BPF_MAP_TYPE_LPM_TRIE, 8));
  for (const u32 length : {3, 8, 14, 24}) map.put(TestKey::prefix(0x0a010200, length), length);
  map.put(TestKey::prefix(0x0a010400, 23), 23);
  const Contents before = contents_of_map(map);
  for (const Bytes& state : states_during(map, [&] { admit_released_code(map); })) {
    std::copy(state.begin(), state.end(), map.memory);
    REQUIRE(map.get(TestKey::prefix(0x0b000000)) == 3);
    REQUIRE(contents_of_map(map) == before);
    REQUIRE(map.remove(TestKey::prefix(0x0a010200, 8)) == 0);
    REQUIRE(map.remove(TestKey::prefix(0x0a010200, 14)) == 0);
    REQUIRE(map.get(TestKey::prefix(0x0a010800)) == 3);
  }
}

TEST_CASE("a lock is taken over from a dead holder, and only from a dead one", "[maps][kill]") {
  const TestMap map(test_shape(BPF_MAP_TYPE_ARRAY, 1));
  u32& word = *at<u32>(map.memory, 0);
  u32& holder_has_finished = *at<u32>(map.memory, sizeof(u32));
  const pid_t holder = ::fork();
  if (holder == 0) {
    xb_lock_acquire(&word);
    ::usleep(50'000);
    store(holder_has_finished, 1);
    ::kill(::getpid(), SIGKILL);
  }
  while (load(word) == 0) ::sched_yield();
  std::thread reaper([holder] { ::waitpid(holder, nullptr, 0); });
  const bool taken_over = LockGuard(word).taken_over();
  const u32 finished = load(holder_has_finished);
  reaper.join();
  CHECK(taken_over);
  CHECK(finished == 1);
}

TEST_CASE("direct tables of garbage lead only to the map's memory", "[maps]") {
  const TestMap map(test_shape(BPF_MAP_TYPE_LPM_TRIE, lpm::kFewestDirectEntries));
  const lpm::Trie trie(map, false);
  std::mt19937 random(7);
  for (u32 round = 0; round < 300; ++round) {
    trie.header().form = round < 290 ? lpm::kDirect : random() % 5;
    trie.header().direct_steps = round % 50 == 0 ? 1 + random() % 3000 : ~0U;
    const TestKey key = TestKey::prefix(random() % 64 << (random() % 27));
    lpm::Address address;
    trie.read_key(&key, address);
    trie.direct_slot(address, 8 + random() % 3 * 8) =
        random() & (lpm::kGoesDeeper | ~0U >> round % 32);
    const u8* found = map.find(&key);
    REQUIRE((found == nullptr || (found >= map.memory && found + 8 <= &*map.bytes().end())));
    use_in_every_way(map, random);
  }
}

TEST_CASE("operations on garbage end, and stay within the map's memory", "[maps]") {
  const u32 type = GENERATE(BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_LRU_PERCPU_HASH,
                            BPF_MAP_TYPE_LPM_TRIE, BPF_MAP_TYPE_QUEUE);
  std::mt19937 random(type);
  for (u32 round = 0; round < 60; ++round) {
    const bool own_lists = type == BPF_MAP_TYPE_LRU_HASH && round % 2 == 0;
    const TestMap map(test_shape(type, 40, 8, own_lists ? BPF_F_NO_COMMON_LRU : 0));
    for (int step = 0; step < 20; ++step) use_in_every_way(map, random);
    // Small numbers make valid links, and so cycles.
    const u32 masks[] = {~0U, 0x3f, 0xff, 0x01010101};
    const u32 odds[] = {1, 3, 30};
    for (u32& word : std::span(at<u32>(map.memory, 0), map.bytes().size() / sizeof(u32))) {
      if (random() % odds[round % 3] == 0) word = random() & masks[round / 3 % 4];
    }
    for (int step = 0; step < 40; ++step) use_in_every_way(map, random);
  }
}

}  // namespace xb::runtime
