#include "broker/calls/dispatch.hpp"

#include <sys/syscall.h>

#include <new>

#include "base/log.hpp"
#include "broker/bpf/commands.hpp"
#include "broker/bpf/foreign_hooks.hpp"
#include "broker/calls/log_budget.hpp"
#include "broker/containers/container_calls.hpp"
#include "broker/files/syscalls.hpp"
#include "broker/netlink/syscalls.hpp"
#include "broker/watch/call_trace.hpp"

namespace xb::broker {
namespace {

constexpr Syscall kBpfSyscall{SYS_bpf, "bpf", handle_bpf, false};

const Syscall* find_syscall(int number) {
  if (number == SYS_bpf) return &kBpfSyscall;
  for (const auto table :
       {netlink_syscalls(), file_syscalls(), foreign_attach_syscalls(), container_syscalls()}) {
    for (const Syscall& syscall : table) {
      if (syscall.number == number) return &syscall;
    }
  }
  return nullptr;
}

std::string_view name_of(const Call& call) {
  if (call.number == SYS_bpf) {
    if (const Command* command = find_command(call.args[0])) return command->name;
  }
  const Syscall* syscall = find_syscall(call.number);
  return syscall != nullptr ? syscall->name : "an unknown call";
}

bool is_repeatable(const Call& call) {
  if (call.number == SYS_bpf) {
    const Command* command = find_command(call.args[0]);
    return command == nullptr || command->repeatable;
  }
  const Syscall* syscall = find_syscall(call.number);
  return syscall == nullptr || syscall->repeatable;
}

Result<Reply> run_handler(Call& call) {
  if (is_foreign_abi(call.arch, call.number)) return answer_foreign_call(call.arch, call.number);
  const Syscall* syscall = find_syscall(call.number);
  if (syscall == nullptr) return fail(ENOSYS, "system call {} has no handler", call.number);
  try {
    return syscall->handler(call);
  } catch (const std::bad_alloc&) {
    return fail(ENOMEM, "the broker is out of memory");
  }
}

void log_failure(const Call& call, const Error& error) {
  static LogBudget budget;
  const std::optional<u64> left_out = budget.admit(call.options.container, LogBudget::Clock::now());
  if (!left_out) return;
  const std::string& container = call.options.container;
  log::info(
      "{}thread {}: {} failed: {}{}",
      container.empty() ? "" : fmt::format("container {}, ", container), call.client.thread(),
      name_of(call), error.why,
      *left_out == 0 ? "" : fmt::format(" (after {} failures that were not logged)", *left_out));
}

void send_outcome(const Call& call, Result<Reply> outcome) {
  if (outcome && outcome->file) {
    outcome = call.client.install_fd(outcome->file.get(), outcome->number, outcome->close_on_exec)
                  .map(Reply::success);
  }
  if (!outcome && !outcome.error().why.empty()) log_failure(call, outcome.error());
  if (call.options.trace_output) trace_call(call, name_of(call), outcome);
  if (outcome) {
    call.client.respond(outcome->value, 0, outcome->leaves_to_kernel);
  } else {
    call.client.respond(0, outcome.error().code > 0 ? outcome.error().code : EIO, false);
  }
}

}  // namespace

void answer_call(Call& call) { send_outcome(call, run_handler(call)); }

void answer_interrupted_call(Call& call) {
  if (is_repeatable(call)) return answer_call(call);
  send_outcome(call, fail(EINTR, "the broker restarted, so it may or may not have taken effect"));
}

}  // namespace xb::broker
