#include "broker/calls/dispatch.hpp"

#include <seccomp.h>
#include <sys/syscall.h>

#include <new>
#include <system_error>

#include "base/log.hpp"
#include "base/procfs.hpp"
#include "broker/calls/call_trace.hpp"
#include "broker/commands/table.hpp"

namespace xb::broker {
namespace {

// x32 calls come as x86-64's, with this bit in their number.
constexpr int kX32Bit = 0x40000000;

// A container runtime applies our rules to the 32-bit ABIs too, whose calls have other numbers and
// layouts. Their bpf() fails, and the rest are left to the kernel.
bool is_foreign_abi(u32 arch, int number) {
  static const u32 native = ::seccomp_arch_native();
  return arch != native || (number & kX32Bit) != 0;
}

Result<Reply> answer_foreign_call(u32 arch, int number) {
  if (!is_bpf_call(arch, number)) return Reply::leave_to_kernel();
  return fail(ENOSYS, "32-bit programs cannot use bpf() under the broker");
}

// A container's runtime is behind the same listener, and needs the kernel's bpf() for cgroups.
bool is_from_runtime(const Call& call) {
  return call.options.runtime_started &&
         ::syscall(SYS_tgkill, call.first_process, call.client.thread(), 0) == 0 &&
         start_time_of(call.first_process) == *call.options.runtime_started;
}

}  // namespace

bool is_bpf_call(u32 arch, int number) {
  const u32 abi = arch == SCMP_ARCH_X86_64 && (number & kX32Bit) != 0 ? SCMP_ARCH_X32 : arch;
  const int bpf = ::seccomp_syscall_resolve_name_arch(abi, "bpf");
  return bpf < 0 || number == bpf;
}

void Dispatcher::add(const std::vector<Syscall>& syscalls) {
  for (const Syscall& syscall : syscalls) {
    const auto [row, is_first] = syscalls_.try_emplace(syscall.number, syscall);
    if (is_first) continue;
    row->second.handler = [first = row->second.handler, second = syscall.handler](Call& call) {
      Result<Reply> reply = first(call);
      return reply && reply->leaves_to_kernel ? second(call) : std::move(reply);
    };
  }
}

const Syscall* Dispatcher::find(int number) const {
  const auto found = syscalls_.find(number);
  return found != syscalls_.end() ? &found->second : nullptr;
}

std::string_view Dispatcher::name_of(const Call& call) const {
  if (call.number == SYS_bpf) {
    if (const Command* command = find_command(call.args[0])) return command->name;
  }
  const Syscall* syscall = find(call.number);
  return syscall != nullptr ? syscall->name : "an unknown call";
}

bool Dispatcher::is_repeatable(const Call& call) const {
  if (call.number == SYS_bpf) {
    const Command* command = find_command(call.args[0]);
    return command == nullptr || command->repeatable;
  }
  const Syscall* syscall = find(call.number);
  return syscall == nullptr || syscall->repeatable;
}

Result<Reply> Dispatcher::run_handler(Call& call) const {
  if (is_foreign_abi(call.arch, call.number)) return answer_foreign_call(call.arch, call.number);
  if (call.number == SYS_bpf && is_from_runtime(call)) return Reply::leave_to_kernel();
  const Syscall* syscall = find(call.number);
  if (syscall == nullptr) return fail(ENOSYS, "system call {} has no handler", call.number);
  try {
    return syscall->handler(call);
  } catch (const std::bad_alloc&) {
    return fail(ENOMEM, "the broker is out of memory");
  } catch (const std::system_error& error) {
    return fail(ENOMEM, "the broker cannot start a thread: {}", error.what());
  }
}

// Loaders try this command before every load, and do without it.
bool Dispatcher::is_news(const Call& call) {
  const Command* command = call.number == SYS_bpf ? find_command(call.args[0]) : nullptr;
  if (command == nullptr || command->number != abi::kTokenCreate) return true;
  if (!has_told_of_tokens_.exchange(true))
    log::info("{} is not supported: {}; later tries are not logged", command->name, command->note);
  return false;
}

void Dispatcher::send_outcome(const Call& call, Result<Reply> outcome) {
  if (outcome && outcome->file) {
    outcome = call.client.install_fd(outcome->file.get(), outcome->number, outcome->close_on_exec)
                  .map(Reply::success);
  }
  if (!outcome && is_news(call))
    refusals_.note(call.options.container, call.client.thread(), name_of(call), outcome.error());
  if (call.options.trace_output) trace_call(call, name_of(call), outcome);
  if (outcome) {
    call.client.respond(outcome->value, 0, outcome->leaves_to_kernel);
  } else {
    call.client.respond(0, outcome.error().code > 0 ? outcome.error().code : EIO, false);
  }
}

void Dispatcher::answer(Call& call, u32& has_begun) {
  Gate::Pass pass = gate_.enter();
  if (const Syscall* syscall = find(call.number); syscall != nullptr && syscall->may_block)
    pass.reset();
  has_begun = 1;
  send_outcome(call, run_handler(call));
}

void Dispatcher::answer_interrupted(Call& call) {
  if (u32 has_begun = 1; is_repeatable(call)) return answer(call, has_begun);
  send_outcome(call, fail(EINTR, "the broker restarted, so it may or may not have taken effect"));
}

}  // namespace xb::broker
