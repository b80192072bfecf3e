#include "broker/containers/container_calls.hpp"

#include <seccomp.h>

#include <thread>

#include "base/channel.hpp"
#include "broker/calls/sessions.hpp"
#include "broker/control/sockets.hpp"
#include "protocol/launcher.hpp"

namespace xb::broker {
namespace {

constexpr int kLauncherPatienceMs = 30'000;
// x32 calls come as x86-64's, with this bit in their number.
constexpr int kX32Bit = 0x40000000;

Result<> take_launchers_listener(Broker& broker, const Channel& launcher, pid_t process,
                                 const SessionOptions& options) {
  const SharedFd listener = TRY(launcher.receive<SharedFd>(kLauncherPatienceMs));
  TRY(check_is_listener(listener));
  return broker.sessions->add(listener, process, options);
}

Result<Reply> greet_launcher(Call& call) {
  const pid_t process = call.client.thread();
  if (process != call.first_process) return fail(EALREADY);
  auto channels = TRY(Channel::create_pair());
  std::thread([&broker = call.broker, launcher = std::move(channels.first), process,
               options = call.options] {
    (void)launcher.answer(take_launchers_listener(broker, launcher, process, options));
  }).detach();
  call.ends_session = true;
  return Reply::new_fd(channels.second.release());
}

}  // namespace

std::span<const Syscall> container_syscalls() {
  static constexpr Syscall kSyscalls[] = {
      {protocol::kHelloCall, "the launcher's hello", greet_launcher, true}};
  return kSyscalls;
}

bool is_foreign_abi(u32 arch, int number) {
  static const u32 native = ::seccomp_arch_native();
  return arch != native || (number & kX32Bit) != 0;
}

Result<Reply> answer_foreign_call(u32 arch, int number) {
  const u32 abi = arch == SCMP_ARCH_X86_64 ? SCMP_ARCH_X32 : arch;
  const int bpf = ::seccomp_syscall_resolve_name_arch(abi, "bpf");
  if (bpf >= 0 && number != bpf) return Reply::leave_to_kernel();
  return fail(ENOSYS, "32-bit programs cannot use bpf() under the broker");
}

}  // namespace xb::broker
