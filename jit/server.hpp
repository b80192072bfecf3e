#pragma once

#include "base/channel.hpp"

namespace xb::jit {

// Sets LLVM up once, then forks a process for each job, until `broker` closes. A job therefore pays
// for no start-up, and can neither leak into the next one nor take the server down.
Result<> serve(const Channel& broker);

}  // namespace xb::jit
