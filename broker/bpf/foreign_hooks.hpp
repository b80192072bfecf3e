#pragma once

#include <span>

#include "broker/bpf/request.hpp"

// The kernel's hooks other than XDP. No program of a client is ever on one.
namespace xb::broker {

class Program;

Failure refuse_foreign_attachment(const Program& program);

Result<Reply> attach_to_foreign_hook(Request& request);
Result<Reply> detach_from_foreign_hook(Request& request);
Result<Reply> query_foreign_hook(Request& request);
Result<Reply> query_task_fd(Request& request);

// setsockopt and ioctl, where they attach a program to a socket or a perf event.
std::span<const Syscall> foreign_attach_syscalls();

}  // namespace xb::broker
