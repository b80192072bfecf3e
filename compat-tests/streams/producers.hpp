#pragma once

#include <numeric>

#include "compat-tests/streams/order.h"
#include "compat-tests/support/compat.hpp"

namespace compat {

// `size` bytes that count up from `first`.
inline Bytes counting(size_t size, u8 first = 1) {
  Bytes bytes(size);
  std::iota(bytes.begin(), bytes.end(), first);
  return bytes;
}

class Producers : public Object {
 public:
  Producers() : Object(Object::load("producers")) {}

  void place(const Bytes& data, u64 flags = 0, bool discard = false) const {
    order placed = {.flags = flags, .size = static_cast<u32>(data.size()), .discard = discard};
    std::copy_n(data.begin(), std::min(data.size(), sizeof placed.data), placed.data);
    write("order", placed);
  }

  // Returns what the helper did.
  i64 run(const std::string& name, const RunSpec& spec = {}) const {
    must(test_run(program(name), spec), name);
    return read<i64>("result");
  }

  i64 produce(const std::string& name, const Bytes& data = {}, u64 flags = 0,
              bool discard = false) const {
    place(data, flags, discard);
    return run(name);
  }
};

}  // namespace compat
