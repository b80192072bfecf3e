#pragma once

#include <span>

#include "broker/calls/call.hpp"

namespace xb::broker {

// The calls in which FUSE would show through: statfs, readlink, mount, mmap and the like.
std::span<const Syscall> file_syscalls();

}  // namespace xb::broker
