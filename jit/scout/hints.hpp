#pragma once

#include <map>

#include "jit/lift/helper_mark.hpp"

namespace xb::jit {

// The lookups for which a scout leaves a runtime::Hint.
class Hints {
 public:
  // The hint's number, or nothing if there are too many.
  std::optional<u32> number_for(const HelperMark& lookup);
  // Makes each of those lookups try its hint first.
  void use_in(llvm::Function& function) const;

 private:
  std::map<u32, u32> numbers_;  // By the call's instruction.
};

}  // namespace xb::jit
