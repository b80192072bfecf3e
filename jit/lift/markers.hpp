#pragma once

// What the lifter leaves in the IR for the optimise stage to settle.
namespace xb::jit {

// A call of this, with the Execution, lies on every cycle of the program's control flow.
constexpr const char* kLoopMarker = "xb.marker.loop";
// Checks the stack's depth, and is real code from the start.
constexpr const char* kRecursionGuard = "xb_guard_check_depth";
// The low byte of this address fills the part of a frame that the program is not known to use.
constexpr const char* kFillerMarker = "xb.marker.filler";

}  // namespace xb::jit
