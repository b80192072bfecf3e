#pragma once

#include "broker/calls/call.hpp"

// What procfs says about object fds and bpffs mounts.
namespace xb::broker {

// /proc/PID/fd/N, by which loaders tell an object's kind.
Result<Reply> handle_readlink(Call& call);
Result<Reply> handle_readlinkat(Call& call);

// /proc/PID/fdinfo/N and the mount tables. Trapped only for `run --exact-procfs`.
Result<Reply> handle_open(Call& call);
Result<Reply> handle_openat(Call& call);

}  // namespace xb::broker
