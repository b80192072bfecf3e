#include "cli/control_client.hpp"

#include "base/files.hpp"
#include "shim/filter.hpp"

namespace xb::cli {
namespace {

Failure explain_unreachable(const std::string& path, const Error& error) {
  if (error.code == ENOENT || error.code == ECONNREFUSED) {
    return fail(ECONNREFUSED,
                "no broker answers in {}; start one with `xdp-broker serve` or `xdp-broker run`",
                path);
  }
  if (error.code == EACCES)
    return fail(EACCES, "only root may use the broker in {}; try sudo", path);
  return fail(error.code, "{}; check {}", error.text(), supervisor::Directory::kVariable);
}

}  // namespace

Result<ControlClient> ControlClient::open() {
  const std::string path = supervisor::Directory::configured_path();
  Result<supervisor::Directory> directory = supervisor::Directory::open(path);
  if (!directory) return explain_unreachable(path, directory.error());
  return ControlClient(std::move(*directory));
}

Result<> ControlClient::require_running_supervisor() const {
  const pid_t pid = directory_.owner().value_or(0);
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  if (status.find("\nState:\tT") == std::string::npos &&
      status.find("\nState:\tt") == std::string::npos)
    return {};
  return fail(EBUSY,
              "the supervisor (pid {0}) is stopped, so clients wait and nothing is replaced; "
              "continue it with `kill -CONT {0}`",
              pid);
}

Result<Channel> ControlClient::connect(const control::Request::Body& request) const {
  const std::vector<Fd> fillers = shim::skip_trap_windows();
  Result<Channel> channel = std::holds_alternative<control::AddService>(request)
                                ? directory_.connect_as_service()
                                : directory_.connect();
  if (!channel) return explain_unreachable(directory_.path(), channel.error());
  return channel;
}

Failure ControlClient::explain(const Error& error) const {
  if (error.code != EPIPE && error.code != ETIMEDOUT) return fail(error);
  return fail(error.code, "the broker {}; see its log, by default {}",
              error.code == EPIPE ? "keeps dying" : "does not answer", directory_.log_path());
}

}  // namespace xb::cli
