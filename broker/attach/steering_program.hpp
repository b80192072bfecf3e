#pragma once

#include "base/types.hpp"

namespace xb::broker {

// Whether a program on the kernel's XDP hook is one of those with which Ports steers frames. What
// the kernel has reported can be older than a detach, so a program that has gone counts as one.
bool may_be_steering_program(u32 kernel_program_id);

}  // namespace xb::broker
