#include "broker/containers/containers.hpp"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/passed_fds.hpp"
#include "base/process/threads.hpp"
#include "broker/calls/sockets.hpp"
#include "broker/containers/oci_state.hpp"
#include "broker/files/attach_mount.hpp"
#include "protocol/launcher.hpp"

namespace xb::broker {
namespace {

constexpr size_t kMaxStateSize = 1 << 20;

struct HandOver {
  OciState state;
  SharedFd listener;
};

// Appends what the stream has. False at its end.
Result<bool> receive_with_fds(int socket, std::string& text, std::vector<SharedFd>& fds) {
  constexpr size_t kMostFds = 16;
  char part[16384];
  alignas(cmsghdr) char control[CMSG_SPACE(kMostFds * sizeof(int))];
  iovec buffer{part, sizeof(part)};
  msghdr header{.msg_iov = &buffer,
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = sizeof(control)};
  const ssize_t size =
      TRY(checked(TEMP_FAILURE_RETRY(::recvmsg(socket, &header, MSG_CMSG_CLOEXEC)), "receive"));
  text.append(part, size);
  for (SharedFd& fd : take_passed_fds(header)) fds.push_back(std::move(fd));
  return size > 0;
}

Result<HandOver> receive_hand_over(int socket) {
  const timeval patience{.tv_sec = 30};
  TRY(checked(::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)),
              "timeout"));
  std::string text;
  std::vector<SharedFd> fds;
  for (;;) {
    const bool may_grow = TRY(receive_with_fds(socket, text, fds)) && text.size() < kMaxStateSize;
    Result<OciState> state = parse_oci_state(text);
    if (!state && state.error().code == EAGAIN && may_grow) continue;
    if (!state) return fail(state.error());
    const SharedFd listener =
        state->listener_index < fds.size() ? fds[state->listener_index] : nullptr;
    TRY(check_is_listener(listener));
    return HandOver{std::move(*state), listener};
  }
}

Result<Fd> open_bpffs_path_of(pid_t process) {
  const Fd root = TRY(open_file(fmt::format("/proc/{}/root", process), O_PATH));
  const open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
  return owned(::syscall(SYS_openat2, root.get(), "/sys/fs/bpf", &how, sizeof(how)), "/sys/fs/bpf");
}

Result<> give_bpffs(const BpffsLink& bpffs, pid_t process) {
  const Fd target = TRY(open_bpffs_path_of(process));
  // A runtime hands over another listener for each process that it adds to a container.
  struct statfs present = {};
  if (::fstatfs(target.get(), &present) == 0 && present.f_type == FUSE_SUPER_MAGIC) return {};
  const Fd mount_namespace = TRY(open_file(fmt::format("/proc/{}/ns/mnt", process), O_RDONLY));
  // If the target is the host's bpffs, ours must not propagate to the host and cover that.
  return attach_mount(mount_namespace, TRY(bpffs.create_mount({})), target, Propagation::none);
}

// The container's trapped calls wait until its session starts, so its bpffs comes first.
Result<> admit_container(const Containers& containers, const Fd& runtime) {
  TRY(trusted_peer(runtime.get()));
  const HandOver container = TRY(receive_hand_over(runtime.get()));
  const OciState& state = container.state;
  if (const Result<> given = give_bpffs(containers.bpffs, state.process); !given) {
    log::warning("container {} gets no bpffs: {}", state.name, given.error().text());
  }
  return containers.sessions.add(container.listener, state.process, {.container = state.name});
}

constexpr int kLauncherPatienceMs = 30'000;

Result<> take_launchers_listener(Sessions& sessions, const Channel& launcher, pid_t process,
                                 const SessionOptions& options) {
  const SharedFd listener = TRY(launcher.receive<SharedFd>(kLauncherPatienceMs));
  TRY(check_is_listener(listener));
  return sessions.add(listener, process, options);
}

Result<Reply> greet_launcher(Sessions& sessions, Gate& gate, Call& call) {
  const pid_t process = call.client.thread();
  if (process != call.first_process) return fail(EALREADY);
  auto channels = TRY(Channel::create_pair());
  TRY(start_thread([&sessions, pass = gate.another_pass(), launcher = std::move(channels.first),
                    process, options = call.options] {
    (void)launcher.answer(take_launchers_listener(sessions, launcher, process, options));
  }));
  call.ends_session = true;
  return Reply::new_fd(channels.second.release());
}

}  // namespace

void Containers::serve_runtimes(const SharedFd& listening) const {
  const auto report = [](const Result<>& admitted) {
    if (!admitted) log::warning("refused a container: {}", admitted.error().text());
  };
  for (;;) {
    await_connection(listening->get());
    Gate::Pass pass = gate.enter();
    Fd runtime = accept_connection(listening->get());
    if (!runtime) continue;
    report(start_thread([this, report, pass = std::move(pass), runtime = std::move(runtime)] {
      report(admit_container(*this, runtime));
    }));
  }
}

Syscall launcher_syscall(Sessions& sessions, Gate& gate) {
  return {protocol::kHelloCall, "the launcher's hello",
          std::bind_front(greet_launcher, std::ref(sessions), std::ref(gate)), true};
}

}  // namespace xb::broker
