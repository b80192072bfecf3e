#pragma once

#include "jit/emit/target.hpp"
#include "jit/link/runtime_module.hpp"

namespace xb::jit {

// Runs the stages: decode, analyse and lift, link, optimise, emit. Uses up `runtime`.
Result<protocol::Compiled> compile(const protocol::CompileRequest& request, RuntimeModule& runtime,
                                   const Target& target);

}  // namespace xb::jit
