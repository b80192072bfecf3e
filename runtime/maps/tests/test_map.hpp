#pragma once

#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "base/shared_memory.hpp"
#include "base/versions/catch.hpp"
#include "runtime/maps/access.hpp"
#include "runtime/maps/elements.hpp"

namespace xb::runtime {

// The key of an IPv4 prefix, or of a hash map that holds the same things.
struct TestKey {
  u32 length = 32;
  u32 address = 0;  // In network order.

  static TestKey prefix(u32 address, u32 length = 32) {
    return {length, __builtin_bswap32(address)};
  }
  bool operator==(const TestKey&) const = default;
  bool operator<(const TestKey& other) const {
    return std::pair(length, address) < std::pair(other.length, other.address);
  }
};

inline MapShape test_shape(u32 type, u32 max_entries, u32 value_size = 8, u32 flags = 0) {
  return {type, sizeof(TestKey), value_size, max_entries, flags, 2};
}

// A map in memory that a child process shares, between pages that fault.
class TestMap : public Map {
 public:
  explicit TestMap(const MapShape& wanted) : size_(memory_size(wanted)) {
    constexpr u64 kGuard = 1U << 20;
    room_ = std::move(Mapping::anonymous(size_ + 2 * kGuard, PROT_NONE).value());
    shape = wanted;
    seed = 0x1234'5678'9abc'def1;
    memory = room_.data() + kGuard;
    REQUIRE(::mmap(memory, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0) == memory);
  }

  [[nodiscard]] ByteSpan bytes() const { return {memory, size_}; }

  // These keep the bulky inline code in one place.
  [[gnu::noinline]] u8* find(const void* key, u32 cpu = 0) const { return lookup(*this, key, cpu); }
  [[gnu::noinline]] int put(const void* key, const void* value, u64 flags = BPF_ANY,
                            u32 cpu = 0) const {
    return update(*this, key, value, flags, cpu);
  }

  int put(TestKey key, u64 value, u64 flags = BPF_ANY, u32 cpu = 0) const {
    return put(&key, &value, flags, cpu);
  }
  int remove(TestKey key) const { return erase_element(*this, &key); }
  [[nodiscard]] std::optional<u64> get(TestKey key) const {
    const u8* value = find(&key);
    return value != nullptr ? std::optional(read_unaligned<u64>(value)) : std::nullopt;
  }

  [[nodiscard]] std::vector<TestKey> keys() const {
    std::vector<TestKey> keys;
    for (TestKey key; keys.size() <= shape.max_entries; keys.push_back(key)) {
      if (next_key(*this, keys.empty() ? nullptr : &key, &key) != 0) break;
    }
    return keys;
  }

 private:
  u64 size_;
  Mapping room_;
};

}  // namespace xb::runtime
