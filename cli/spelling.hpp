#pragma once

#include <string>
#include <vector>

namespace xb::cli {

// "did you mean X?" if one of the choices is close to `typed`, and else "choose from A, B".
std::string suggest_spelling(const std::string& typed, const std::vector<std::string>& choices);

}  // namespace xb::cli
