#pragma once

#include <sys/syscall.h>

// How xdp-broker-launcher, the entry point of a container, swaps the runtime's filter for ours.
// runc can neither trap write() nor set the flag that keeps a call from running twice under
// signals.
//
//  1. The launcher makes the hello call, which the runtime's filter traps.
//  2. The broker returns a Channel, and closes the runtime's listener, since the kernel allows a
//     process only one. It gives EALREADY instead if other processes may depend on that listener.
//  3. The launcher installs our filter and sends its listener as a SharedFd. The answer is Done.
//
// So the container's name comes from the runtime alone, and the container needs no socket of ours.
namespace xb::protocol {

// A system call that every architecture names, and that Linux dropped in 3.1.
constexpr long kHelloCall = SYS_nfsservctl;
constexpr const char* kHelloCallName = "nfsservctl";

}  // namespace xb::protocol
