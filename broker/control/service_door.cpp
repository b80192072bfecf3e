#include "broker/control/service_door.hpp"

#include <linux/capability.h>
#include <sys/socket.h>

#include "base/procfs.hpp"
#include "broker/calls/sockets.hpp"
#include "broker/files/attach_mount.hpp"
#include "protocol/control.hpp"

namespace xb::broker {
namespace {

constexpr int kServicePatienceMs = 5'000;

// This only keeps others from using up sessions: each call is judged by its caller's own rights.
Result<pid_t> peer_with_cap_bpf(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  TRY(checked(::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size), "SO_PEERCRED"));
  const Result<Credentials> credentials = read_credentials(fmt::format("/proc/{}/", peer.pid));
  if (credentials && credentials->bpf_capable(CAP_BPF)) return peer.pid;
  return fail(EPERM, "`run` needs CAP_BPF in the initial user namespace; try sudo");
}

Result<control::ServiceAdmitted> admit_service(const ServiceDoor& door, const Channel& channel) {
  const pid_t peer = TRY(peer_with_cap_bpf(channel.fd()));
  const auto request = TRY(channel.receive<control::Request>(kServicePatienceMs));
  const auto* service = std::get_if<control::AddService>(&request.body);
  if (request.version != control::kVersion || service == nullptr)
    return fail(EPERM, "this socket only starts sessions, for version " XB_VERSION);
  TRY(check_is_listener(service->listener));
  // It must not change what other processes see.
  const bool gets_bpffs = is_alone_in_mount_namespace(peer);
  if (gets_bpffs) TRY(give_bpffs(peer, [&] { return door.bpffs.clone_default_mount(); }));
  TRY(door.sessions.add(service->listener, peer, {.exact_procfs = service->exact_procfs}));
  return control::ServiceAdmitted{gets_bpffs};
}

}  // namespace

void ServiceDoor::serve(const SharedFd& listening) const {
  for (;;) {
    await_connection(listening->get());
    const Gate::Pass pass = gate.enter();
    Fd socket = accept_connection(listening->get());
    if (!socket) continue;
    const Channel channel(std::move(socket));
    (void)channel.answer(admit_service(*this, channel));
  }
}

}  // namespace xb::broker
