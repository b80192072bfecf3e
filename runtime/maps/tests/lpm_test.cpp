#include <map>
#include <unordered_map>

#include "runtime/maps/released.hpp"
#include "runtime/maps/tests/test_map.hpp"

namespace xb::runtime {
namespace {

// Prefixes as strings of '0' and '1', searched one length at a time.
class PrefixModel {
 public:
  PrefixModel(u32 address_size, u32 seed) : bits_(address_size * 8), random_(seed) {}

  // Mostly close to an earlier one, so that prefixes nest and part ways at every depth.
  std::string random_address() {
    std::string address(bits_, '0');
    if (!seen_.empty()) address = seen_[random_() % seen_.size()];
    const u32 from = random_() % bits_;
    const u32 until = random_() % 2 == 0 ? from + 1 : bits_;
    for (u32 bit = from; bit < until; ++bit) address[bit] = random_() % 2 == 0 ? '0' : '1';
    if (seen_.size() < 24) seen_.push_back(address);
    return address;
  }
  u32 random_length() { return random_() % 4 == 0 ? bits_ : random_() % (bits_ + 1); }

  [[nodiscard]] Bytes key(const std::string& address, u32 length) const {
    Bytes key(sizeof(u32) + bits_ / 8);
    std::memcpy(key.data(), &length, sizeof(length));
    for (u32 bit = 0; bit < address.size(); ++bit) {
      key[sizeof(u32) + bit / 8] |= (address[bit] - '0') << (7 - bit % 8);
    }
    return key;
  }

  // The '2' sorts a prefix after all that it covers.
  static std::string name(const std::string& address, u32 length) {
    return address.substr(0, length) + '2';
  }

  [[nodiscard]] u64 longest_match(const std::string& address, u32 length) const {
    for (u32 left = length + 1; left > 0; --left) {
      const auto found = entries.find(name(address, left - 1));
      if (found != entries.end()) return found->second.value;
    }
    return 0;
  }

  struct Stored {
    Bytes key;
    u64 value;
  };
  std::map<std::string, Stored> entries;

 private:
  u32 bits_;
  std::mt19937 random_;
  std::vector<std::string> seen_;
};

u64 number_at(const u8* value) { return value != nullptr ? read_unaligned<u64>(value) : 0; }

// Follows only what the first release knows: the root, nodes, and chains of prefixes.
const u8* find_as_released(const Map& map, const void* key) {
  const lpm::Trie trie(map, true);
  lpm::Address address;
  trie.read_key(key, address);
  lpm::Link link = trie.root_link(address);
  for (u32 depth = 0; lpm::is_node(link); ++depth) {
    REQUIRE(depth < trie.layout.address_bits);
    link = trie.step_down(link, address);
  }
  for (; link != 0; link = trie.prefix(link).cover) {
    REQUIRE_FALSE(lpm::is_node(link));
    lpm::Prefix& prefix = trie.prefix(link);
    if (prefix.length <= std::min(read_unaligned<u32>(key), trie.agreement(prefix, address))) break;
  }
  if (link == 0) link = trie.header().everything;
  return link != 0 ? trie.value_of(link) : nullptr;
}

// IPv4 prefixes by length and first address.
class Ipv4Model {
 public:
  static u32 first_address(u32 address, u32 length) {
    return length != 0 ? address & ~0U << (32 - length) : 0;
  }
  [[nodiscard]] u64 longest_match(u32 address) const {
    for (u32 left = 33; left > 0; --left) {
      const auto found = values.find(u64{left - 1} << 32 | first_address(address, left - 1));
      if (found != values.end()) return found->second;
    }
    return 0;
  }
  std::unordered_map<u64, u64> values;
};

u64 changed_words(const Bytes& before, const TestMap& map) {
  const auto* old = reinterpret_cast<const u32*>(before.data());
  u64 changed = 0;
  for (u64 index = 0; index < before.size() / sizeof(u32); ++index) {
    changed += old[index] != at<u32>(map.memory, 0)[index] ? 1 : 0;
  }
  return changed;
}

void require_same_order(const TestMap& map, const PrefixModel& model) {
  Bytes key(map.shape.key_size);
  const u8* previous = nullptr;
  for (const auto& [name, stored] : model.entries) {
    REQUIRE(next_key(map, previous, key.data()) == 0);
    REQUIRE(key == stored.key);
    previous = stored.key.data();
  }
  REQUIRE(next_key(map, previous, key.data()) == -ENOENT);
}

}  // namespace

TEST_CASE("an LPM trie agrees with a search of every length", "[maps]") {
  const auto [address_size, max_entries] = GENERATE(
      table<u32, u32>({{1, 40}, {2, 300}, {3, 100}, {4, 5000}, {4, 70'000}, {9, 60}, {16, 300}}));
  const u64 flattens_at = GENERATE(0, 700);
  CAPTURE(address_size, max_entries, flattens_at);
  MapShape shape = test_shape(BPF_MAP_TYPE_LPM_TRIE, max_entries);
  shape.key_size = sizeof(u32) + address_size;
  const TestMap map(shape);
  PrefixModel model(address_size, address_size);
  std::mt19937 random(3);
  const auto erase_one = [&] {
    const auto victim = std::next(model.entries.begin(), random() % model.entries.size());
    REQUIRE(erase_element(map, victim->second.key.data()) == 0);
    model.entries.erase(victim);
  };

  for (u64 step = 1; step <= 1500; ++step) {
    if (step == flattens_at) admit_released_code(map);
    const std::string address = model.random_address();
    const u32 length = model.random_length();
    const Bytes key = model.key(address, length);
    const std::string name = PrefixModel::name(address, length);
    const u64 expected = model.longest_match(address, length);
    REQUIRE(number_at(map.find(key.data())) == expected);
    if (lpm::is_flat(map)) REQUIRE(number_at(find_as_released(map, key.data())) == expected);
    if (model.entries.size() == max_entries && !model.entries.contains(name)) {
      REQUIRE(map.put(key.data(), &step) == -ENOSPC);
    } else {
      REQUIRE(map.put(key.data(), &step) == 0);
      model.entries[name] = {key, step};
    }
    if (random() % 5 < (step / 250 % 2 == 0 ? 2 : 5)) erase_one();
    if (step % 250 == 0) require_same_order(map, model);
  }
  while (!model.entries.empty()) erase_one();
  CHECK(lpm::header_of(map).node_pool >> 32 == 0);
}

TEST_CASE("direct tables agree with a search of every length, as they are built and after",
          "[maps]") {
  MapShape shape = test_shape(BPF_MAP_TYPE_LPM_TRIE, lpm::kFewestDirectEntries);
  std::tie(shape.value_size, shape.extra) =
      GENERATE(table<u32, u64>({{3, 0}, {8, 0}, {4, lpm::kHoldsNumbers}}));
  const TestMap map(shape);
  Ipv4Model model;
  std::mt19937 random(4);
  std::vector<std::pair<u32, u32>> added = {{0, 24}};
  const auto nearby = [&]() -> u32 {
    return added[random() % added.size()].first ^ random() >> random() % 32;
  };
  const auto is_right_at = [&](u32 address) {
    const TestKey key = TestKey::prefix(address);
    for (u32 step = 0; step < lpm::prefetch_steps(shape); ++step) lpm::prefetch(map, &key, step);
    const u64 expected = model.longest_match(address);
    if (shape.extra != 0) return lpm::lookup_number(map, &key) == expected;
    u64 found = 0;
    u64 copied = 0;
    if (const u8* value = map.find(&key)) std::memcpy(&found, value, shape.value_size);
    read_element(map, &key, &copied);
    return found == expected && copied == expected;
  };
  u32 wrong = 0;
  const auto change = [&](u64 value, bool erases) {
    const u32 length = random() % 200 == 0 ? random() % 17 : 17 + random() % 16;
    const bool is_new = !erases && random() % 8 != 0;
    if (is_new) added.emplace_back(random() % 2 == 0 ? random() : nearby(), length);
    const auto [address, bits] = is_new ? added.back() : added[random() % added.size()];
    const u64 name = u64{bits} << 32 | Ipv4Model::first_address(address, bits);
    const TestKey key = TestKey::prefix(address, bits);
    const bool is_done = erases ? (map.remove(key) == 0) == (model.values.erase(name) != 0)
                                : map.put(key, model.values[name] = value) == 0;
    const bool is_watched = lpm::header_of(map).form != lpm::kPlain;
    wrong += is_done && (!is_watched || (is_right_at(address) && is_right_at(nearby()))) ? 0 : 1;
  };

  u64 value = 1;
  while (lpm::header_of(map).form != lpm::kDirect) {
    change(++value, random() % 16 == 0);
    REQUIRE(value < 100'000);
  }
  for (u32 step = 0; step < 6000; ++step) change(++value, step % 3 != 0);
  for (size_t index = 0; index < added.size(); index += 4)
    wrong += !is_right_at(added[index].first);
  CHECK(wrong == 0);
  if (shape.extra != 0) return;
  admit_released_code(map);
  for (u32 step = 0; step < 1000; ++step) {
    change(++value, step % 2 == 0);
    const TestKey key = TestKey::prefix(nearby());
    REQUIRE(find_as_released(map, &key) == map.find(&key));
  }
  CHECK(wrong == 0);
}

TEST_CASE("a prefix has few links to it, however many it covers", "[maps]") {
  constexpr u32 kCovered = 20'000;
  MapShape shape = test_shape(BPF_MAP_TYPE_LPM_TRIE, kCovered + 1);
  shape.key_size = sizeof(u32) + 16;
  const TestMap map(shape);
  std::mt19937 random(5);
  const u64 value = 1;
  for (u32 count = 0; count < kCovered; ++count) {
    const u32 key[] = {96, 0, 0, static_cast<u32>(random()), 0};
    REQUIRE(map.put(key, &value) == 0);
  }
  for (const u32 length : {0, 1, 8, 9, 16, 17, 40, 64, 65, 69}) {
    CAPTURE(length);
    const Bytes before(map.bytes().begin(), map.bytes().end());
    const u32 key[] = {length, 0, 0, 0, 0};
    REQUIRE(map.put(key, &value) == 0);
    CHECK(changed_words(before, map) < 160);
    REQUIRE(erase_element(map, key) == 0);
  }
}

}  // namespace xb::runtime
