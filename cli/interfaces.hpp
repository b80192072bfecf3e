#pragma once

#include <string>

#include "base/result.hpp"
#include "base/types.hpp"

namespace xb::cli {

// The index of an interface that the user named. A failure suggests what they may have meant.
Result<u32> find_interface(const std::string& name);

}  // namespace xb::cli
