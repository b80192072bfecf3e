#include "broker/containers/containers.hpp"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>
#include <set>
#include <thread>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/passed_fds.hpp"
#include "base/process/threads.hpp"
#include "base/procfs.hpp"
#include "broker/calls/sockets.hpp"
#include "broker/containers/oci_state.hpp"
#include "broker/files/attach_mount.hpp"
#include "oci/identity.hpp"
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

// The process's parent is the runtime or the engine, whose paths the state has.
Result<protocol::Workload> workload_of(const OciState& state) {
  const auto pod = oci::containerd_pod(state.annotations, state.bundle);
  if (!pod) return protocol::Workload{.name = state.name};
  const std::string root = fmt::format("/proc/{}/root", TRY(parent_of(state.process)));
  const oci::Config config =
      TRY(oci::parse_config(TRY(oci::read_config_file(root + state.bundle + "/config.json"))));
  const SharedFd owner = share(TRY(open_file(root + pod->owner, O_RDONLY | O_DIRECTORY)));
  return protocol::Workload{pod->name, pod->pod_namespace, !config.host_bpffs_paths.empty(), owner};
}

// The container's trapped calls wait until its session starts, so its bpffs comes first.
Result<> admit_container(const Containers& containers, const Fd& runtime) {
  TRY(trusted_peer(runtime.get()));
  const HandOver container = TRY(receive_hand_over(runtime.get()));
  const OciState& state = container.state;
  const protocol::Workload workload = TRY(workload_of(state));
  const std::string tenant = TRY(containers.tenants.tenant_of(workload));
  const Result<> given = give_bpffs(state.process, [&] {
    return workload.owner ? containers.pins.mount_for(tenant, workload)
                          : containers.bpffs.create_mount({});
  });
  if (!given) log::warning("container {} gets no bpffs: {}", tenant, given.error().text());
  return containers.sessions.add(container.listener, state.process, {.container = tenant});
}

std::string mounts_path(const Containers& containers) {
  return fmt::format("{}/{}", containers.directory, protocol::kRuntimeMountsName);
}

// Removing a mount point takes its mount out of every other namespace too.
void remove_mount_point(const std::string& path) {
  ::umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  ::rmdir(path.c_str());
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

Result<protocol::Admission> Containers::start(const control::StartContainer& request,
                                              pid_t runtime) const {
  TRY(check_is_listener(request.listener));
  if (runtime == 0) return fail(ESRCH, "the broker must run in the host's pid namespace");
  const std::string tenant = TRY(tenants.tenant_of(request.workload));
  SharedFd mount = share(TRY(pins.mount_for(tenant, request.workload)));
  const std::string mount_point = fmt::format("{}/{}", mounts_path(*this), runtime);
  ::mkdir(mounts_path(*this).c_str(), 0700);
  remove_mount_point(mount_point);
  TRY(checked(::mkdir(mount_point.c_str(), 0700), mount_point.c_str()));
  const u64 started = TRY(start_time_of(runtime));
  TRY(sessions.add(request.listener, runtime,
                   {.exact_procfs = request.exact_procfs,
                    .container = tenant,
                    .container_key = request.container_key,
                    .runtime_started = started,
                    .profile_allows_bpf = request.profile_allows_bpf}));
  return protocol::Admission{std::move(mount), std::to_string(runtime), tenants.has_grant(tenant)};
}

Result<> Containers::enter(const control::EnterContainer& request, pid_t runtime) const {
  TRY(check_is_listener(request.listener));
  std::optional<SessionOptions> options = sessions.options_of(request.container_key);
  if (!options) {
    return fail(ESRCH,
                "the container does not run, or did not start under this broker; restart it");
  }
  options->runtime_started.reset();
  options->exact_procfs = request.exact_procfs;
  return sessions.add(request.listener, runtime, *options);
}

void Containers::collect() const {
  for (const int runtime : numbered_entries(mounts_path(*this)).value_or(std::vector<int>())) {
    if (::kill(runtime, 0) != 0 && errno == ESRCH)
      remove_mount_point(fmt::format("{}/{}", mounts_path(*this), runtime));
  }
  std::set<std::string> running;
  for (const Sessions::Summary& session : sessions.summaries()) running.insert(session.container);
  // Without its pins, libxdp's dispatcher would stay attached and pass everything.
  pins.collect(
      [&](const std::string& tenant) {
        return running.contains(tenant) || attachments.has_any_of(tenant);
      },
      tenants.keep_pins_for());
  tenants.forget_freed_leftovers();
}

void Containers::collect_forever() const {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(500))) collect();
}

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
