#pragma once

#include <string_view>

#include "base/result.hpp"

namespace xb::cli {

// One line on stderr, under our name.
void tell_user(std::string_view text);

// Fails unless this process may mount, which every broker and every `run` does.
Result<> require_root(std::string_view subcommand);

}  // namespace xb::cli
