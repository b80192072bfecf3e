#pragma once

#include <cstring>
#include <string_view>

#include "compat-tests/helpers/exchange.h"
#include "compat-tests/support/compat.hpp"

namespace compat {

constexpr i64 kIntMax = 0x7fffffff;
constexpr i64 kIntMin = -kIntMax - 1;

// Bytes without a pattern, the same in both runs of a test.
Bytes noise(size_t size, u64 stream = 0);

template <typename T>
Bytes to_bytes(const T& object) {
  return {bytes_of(object).begin(), bytes_of(object).end()};
}

// Noise, of which the first `metadata` bytes lie in front of the frame.
inline RunSpec frame_of(u32 size, u32 metadata = 0) {
  return {.data = noise(size), .context = to_bytes(xdp_md{.data = metadata, .data_end = size})};
}

// One program of a *.bpf.c file that includes probe.h.
class Probe {
 public:
  Probe(const std::string& object, const std::string& program);
  // Takes an object that is open, and loads that program alone.
  Probe(Object object, const std::string& program);

  // Starts from `first` and `second`, with the results at zero.
  const exchange& run(const std::vector<i64>& args, const RunSpec& spec = {});
  // Runs, and holds all that came out against what Linux gave.
  const exchange& compare(Transcript& transcript, const std::vector<i64>& args,
                          const RunSpec& spec = {});

  void set_first(std::string_view text) { first.assign(text.begin(), text.end()); }
  [[nodiscard]] const Run& last_run() const { return run_; }
  [[nodiscard]] const Object& object() const { return object_; }

  Bytes first = noise(TEXT_SIZE, 1);
  Bytes second = noise(TEXT_SIZE, 2);

 private:
  std::string name_;
  Object object_;
  exchange io_{};
  Run run_;
};

}  // namespace compat
