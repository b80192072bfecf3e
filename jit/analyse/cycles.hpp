#pragma once

#include "jit/decode/program.hpp"

namespace xb::jit {

// Where a program may go round in circles. Every loop passes through a marked block, and every
// recursion through a marked function.
struct Cycles {
  std::vector<bool> blocks;
  std::vector<bool> functions;

  [[nodiscard]] bool any() const;
};

Cycles find_cycles(const Program& program);

}  // namespace xb::jit
