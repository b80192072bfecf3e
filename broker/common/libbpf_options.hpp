#pragma once

#include <cstring>

namespace xb::broker {

// Prepares one of libbpf's option structures. libbpf gives EINVAL unless the padding is zero too,
// which no C++ initialiser promises.
template <typename Options>
void clear_options(Options& options) {
  std::memset(&options, 0, sizeof options);
  options.sz = sizeof options;
}

}  // namespace xb::broker
