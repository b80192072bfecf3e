#pragma once

#include <span>

#include "broker/calls/call.hpp"

// Calls that only a container runtime's filter sends us.
namespace xb::broker {

// The launcher's hello; see protocol/launcher.hpp.
std::span<const Syscall> container_syscalls();

// A runtime applies our rules to the 32-bit ABIs too, whose calls have other numbers and layouts.
// Their bpf() fails, and the rest are left to the kernel.
bool is_foreign_abi(u32 arch, int number);
Result<Reply> answer_foreign_call(u32 arch, int number);

}  // namespace xb::broker
