#pragma once

namespace xb::shim {

// As with env(1), so that a caller can tell our failures from the command's.
constexpr int kExitLaunchFailed = 125;
constexpr int kExitCannotExecute = 126;
constexpr int kExitNotFound = 127;

// Runs the command in place of this process, or exits and says why not. It ends with a null.
[[noreturn]] void become(char** command);

}  // namespace xb::shim
