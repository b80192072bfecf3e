#include <linux/capability.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/process/privileges.hpp"
#include "cli/background.hpp"
#include "cli/commands.hpp"
#include "cli/control_client.hpp"
#include "cli/errors.hpp"
#include "shim/execute.hpp"
#include "shim/filter.hpp"
#include "shim/mounts.hpp"
#include "shim/relay.hpp"
#include "shim/rules.hpp"

namespace xb::cli {
namespace {

// Others may be starting or stopping a broker at this moment, and the lock decides who serves.
Result<SharedFd> get_mount_starting_broker(const ControlClient& client) {
  const supervisor::Directory& directory = client.directory();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  for (;;) {
    Result<SharedFd> mount = client.ask<SharedFd>(control::GetMount{});
    if (mount || mount.error().code != ECONNREFUSED) return mount;
    if (std::chrono::steady_clock::now() > deadline) return mount;
    if (directory.owner()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    } else if (const Result<> started = start_shared_broker(directory)) {
      tell_user(
          fmt::format("started a broker in the background, which logs to {}; "
                      "end it with `xdp-broker stop`",
                      directory.log_path()));
    } else if (started.error().code != EADDRINUSE) {
      return fail(started.error());
    }
  }
}

Result<> put_under_broker(const RunOptions& options) {
  const std::string path = supervisor::Directory::configured_path();
  // The command may change its directory before it asks for `status`.
  if (std::getenv(supervisor::Directory::kVariable) != nullptr) {
    ::setenv(supervisor::Directory::kVariable, path.c_str(), 1);
  }
  SharedFd trace_output = options.trace ? share(TRY(duplicate(STDERR_FILENO))) : nullptr;
  const ControlClient client(TRY(supervisor::Directory::create(path)));
  const SharedFd mount = TRY(options.is_private ? client.ask<SharedFd>(control::GetMount{})
                                                : get_mount_starting_broker(client));
  TRY(shim::enter_namespace_with_bpffs(mount->get()));
  TRY(client.ask(
      control::AddSession{.listener = share(TRY(shim::install_filter({options.exact_procfs}))),
                          .exact_procfs = options.exact_procfs,
                          .trace_output = std::move(trace_output)}));
  return {};
}

// It can neither start a broker nor mount, so the broker mounts for it.
Result<> put_service_under_broker(const RunOptions& options) {
  if (options.is_private || options.trace) TRY(require_root("run --private or --trace"));
  const ControlClient client = TRY(ControlClient::open());
  const auto admitted = TRY(client.ask<control::ServiceAdmitted>(control::AddService{
      share(TRY(shim::install_filter({options.exact_procfs}))), options.exact_procfs}));
  if (!admitted.has_bpffs) {
    tell_user(
        "this command cannot use pins, as it shares its mount namespace; give its unit "
        "PrivateMounts=yes");
  }
  return {};
}

// Stays as the command's parent, so that the broker has ended by the time that we return.
Result<> run_with_private_broker(const RunOptions& options) {
  shim::Relay relay;
  PrivateBroker broker = TRY(PrivateBroker::start());
  const pid_t child = TRY(relay.fork_child());
  if (child == 0) {
    TRY(put_under_broker(options));
    shim::become(options.command);
  }
  const Exit exit = TRY(shim::Relay::relay_until_exit(child));
  broker.stop();
  shim::Relay::end_like(exit);
}

}  // namespace

Result<> run(const RunOptions& options) {
  if (*options.command == nullptr) {
    return fail(EINVAL, "`run` needs a command, as in `xdp-broker run -- ip link show`");
  }
  if (shim::is_under_broker()) {
    if (options.trace) tell_user("--trace does nothing inside another `run`; give it to that one");
    shim::become(options.command);
  }
  if (!has_capability(CAP_SYS_ADMIN) && has_capability(CAP_BPF)) {
    TRY(put_service_under_broker(options));
    shim::become(options.command);
  }
  TRY(require_root("run"));
  if (options.is_private) return run_with_private_broker(options);
  TRY(put_under_broker(options));
  shim::become(options.command);
}

}  // namespace xb::cli
