#pragma once

#include "jit/lift/helper_mark.hpp"

// A scout is as safe as its program, because it takes only paths that the verifier has checked.
// So it may leave out only what the verifier assumes nothing of, and it stops at all else that has
// an effect.
namespace xb::jit {

enum class Treatment {
  keep,
  skip,  // Its result, if any, becomes 0.
  stop,
  count_round,  // Of a loop.
  stage,        // A helper's call to prefetch for.
  glance,       // A lookup in a hash map, which leaves a hint and must not count as a use.
};

Treatment treatment_of(const llvm::Instruction& instruction);
// For a call that is staged, in the rounds that go past it.
Treatment treatment_in_passing(const HelperMark& mark);

// Whether it is known to be a hash map with values that programs read.
bool is_plain_hash(const CommonShape& shape);
// As far as it is known. An unknown number of entries counts as large.
std::optional<runtime::MapShape> assumed_shape(const CommonShape& shape);

}  // namespace xb::jit
