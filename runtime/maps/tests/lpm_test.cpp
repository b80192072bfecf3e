#include <map>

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
  const auto [address_size, max_entries] =
      GENERATE(table<u32, u32>({{1, 40}, {2, 300}, {3, 100}, {4, 5000}, {9, 60}, {16, 300}}));
  CAPTURE(address_size);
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
    const std::string address = model.random_address();
    const u32 length = model.random_length();
    const Bytes key = model.key(address, length);
    const std::string name = PrefixModel::name(address, length);
    const u8* found = map.find(key.data());
    REQUIRE((found != nullptr ? read_unaligned<u64>(found) : 0) ==
            model.longest_match(address, length));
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
  CHECK(lpm::Trie(map).header().node_pool >> 32 == 0);
}

}  // namespace xb::runtime
