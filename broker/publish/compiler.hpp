#pragma once

#include "protocol/compile.hpp"

namespace xb::broker {

// Has xdp-broker-jit compile jobs, several at a time. If it dies or stalls, that one job fails.
class Compiler {
 public:
  // A sealed file with the native object.
  Result<SharedFd> compile(const protocol::CompileJob& job);
};

}  // namespace xb::broker
