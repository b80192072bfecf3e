#pragma once

#include <cstring>

#include "compat-tests/support/compat.hpp"

namespace compat {

// Offsets in a frame from ip_frame().
constexpr size_t kIpHeader = 14;
constexpr size_t kTransportHeader = 34;

// One of examples/, whose program is named as its file.
class Example : public Object {
 public:
  explicit Example(const std::string& name)
      : Object(Object::load("examples/" + name)), program_(program(name)) {}

  [[nodiscard]] u32 verdict(const Bytes& frame) const { return verdict_of(program_, frame); }

  // The frame that it sends back.
  [[nodiscard]] Bytes answer(const Bytes& frame) const {
    Run run = test_run(program_, {.data = frame});
    REQUIRE_THAT(run, Succeeds());
    REQUIRE(run.retval == XDP_TX);
    return run.data;
  }

 private:
  int program_;
};

inline Bytes part_of(const Bytes& frame, size_t offset, size_t size) {
  REQUIRE(offset + size <= frame.size());
  return {frame.begin() + offset, frame.begin() + offset + size};
}

inline u32 ipv4(const std::string& text) {
  u32 address = 0;
  std::memcpy(&address, ip_address(text).data(), sizeof(address));
  return address;
}

}  // namespace compat
