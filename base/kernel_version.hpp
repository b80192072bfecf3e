#pragma once

#include <string>

namespace xb {

// As `uname -r` prints it.
std::string kernel_release();

// For what cannot be probed.
bool kernel_is_at_least(int major, int minor);

}  // namespace xb
