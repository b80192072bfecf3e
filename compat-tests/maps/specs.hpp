#pragma once

#include <algorithm>
#include <random>
#include <sstream>

#include "compat-tests/support/compat.hpp"

namespace compat {

constexpr u32 kSupportedTypes[] = {
    BPF_MAP_TYPE_HASH,         BPF_MAP_TYPE_ARRAY,
    BPF_MAP_TYPE_PROG_ARRAY,   BPF_MAP_TYPE_PERF_EVENT_ARRAY,
    BPF_MAP_TYPE_PERCPU_HASH,  BPF_MAP_TYPE_PERCPU_ARRAY,
    BPF_MAP_TYPE_LRU_HASH,     BPF_MAP_TYPE_LRU_PERCPU_HASH,
    BPF_MAP_TYPE_LPM_TRIE,     BPF_MAP_TYPE_ARRAY_OF_MAPS,
    BPF_MAP_TYPE_HASH_OF_MAPS, BPF_MAP_TYPE_DEVMAP,
    BPF_MAP_TYPE_CPUMAP,       BPF_MAP_TYPE_XSKMAP,
    BPF_MAP_TYPE_QUEUE,        BPF_MAP_TYPE_STACK,
    BPF_MAP_TYPE_DEVMAP_HASH,  BPF_MAP_TYPE_RINGBUF,
    BPF_MAP_TYPE_BLOOM_FILTER,
};

inline bool is_one_of(u32 type, std::initializer_list<u32> types) {
  return std::find(types.begin(), types.end(), type) != types.end();
}

inline bool is_keyless(u32 type) {
  return is_one_of(type, {BPF_MAP_TYPE_QUEUE, BPF_MAP_TYPE_STACK, BPF_MAP_TYPE_BLOOM_FILTER,
                          BPF_MAP_TYPE_RINGBUF});
}

inline bool is_per_cpu(u32 type) {
  return is_one_of(
      type, {BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_PERCPU_HASH, BPF_MAP_TYPE_LRU_PERCPU_HASH});
}

// A small map that the kernel accepts, given a template for the types that need one.
inline MapSpec valid_spec(u32 type, int inner_map = 0) {
  MapSpec spec{.type = type, .max_entries = 8};
  if (is_keyless(type)) spec.key_size = 0;
  if (is_one_of(type, {BPF_MAP_TYPE_ARRAY_OF_MAPS, BPF_MAP_TYPE_HASH_OF_MAPS})) {
    spec.inner_map = inner_map;
  }
  if (type == BPF_MAP_TYPE_LPM_TRIE) {
    spec.key_size = 8;
    spec.flags = BPF_F_NO_PREALLOC;
  }
  if (type == BPF_MAP_TYPE_RINGBUF) {
    spec.value_size = 0;
    spec.max_entries = 4096;
  }
  return spec;
}

inline std::string spec_text(const MapSpec& spec) {
  std::ostringstream text;
  text << "type " << spec.type << " key " << spec.key_size << " value " << spec.value_size
       << " entries " << spec.max_entries << " flags " << spec.flags << " extra " << spec.extra
       << " name " << spec.name;
  return text.str();
}

class Dice {
 public:
  explicit Dice(u64 salt) : random_(seed() * 1000 + salt) {}

  u32 below(u32 limit) { return random_() % limit; }
  bool one_in(u32 odds) { return below(odds) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  Bytes bytes(size_t size) {
    Bytes bytes(size);
    for (u8& byte : bytes) byte = random_();
    return bytes;
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace compat
