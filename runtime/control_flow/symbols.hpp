#pragma once

#include <string_view>

#include "runtime/execution.hpp"

namespace xb::runtime {

extern "C" {
// Runs a program that may be cancelled.
u64 xb_guard_run(Execution* execution, u64 r1, u64 r2, u64 r3, u64 r4, u64 r5, Function program);
// The same for a callback, which is part of the program that a helper calls it for, if there is
// one.
u64 xb_guard_run_callback(Execution* execution, u64 r1, u64 r2, u64 r3, u64 r4, u64 r5,
                          Function callback);
// Called when Guard::rounds_left reaches 0. May cancel the program.
void xb_guard_check_time(Execution* execution);
// Called on entering a recursive function. May cancel the program.
void xb_guard_check_depth(Execution* execution);
}

// One of the above, or null.
void* find_guard_symbol(std::string_view name);

}  // namespace xb::runtime
