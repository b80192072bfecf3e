#pragma once

#include <cstdlib>
#include <string_view>

#include "base/bytes.hpp"

namespace xb::fuzz {

// Each fuzzer defines this. Besides not crashing, it must keep what it `require`s.
void try_input(ByteView input);

inline void require(bool condition) {
  if (!condition) std::abort();
}

inline std::string_view as_text(ByteView input) {
  return {reinterpret_cast<const char*>(input.data()), input.size()};
}

}  // namespace xb::fuzz
