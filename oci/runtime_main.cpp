// xdp-broker-runtime: what a container engine runs in place of runc or crun.
//
// It puts itself under our filter and becomes the real runtime. So the container inherits the
// filter, whatever its privileges, and its own seccomp profile stacks on ours.

#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>
#include <sstream>

#include "base/channel.hpp"
#include "base/files.hpp"
#include "base/replace_file.hpp"
#include "oci/identity.hpp"
#include "oci/invocation.hpp"
#include "protocol/control.hpp"
#include "shim/execute.hpp"
#include "shim/filter.hpp"
#include "shim/mounts.hpp"
#include "shim/rules.hpp"

namespace xb::oci {
namespace {

namespace fs = std::filesystem;

// A broker that restarts has its socket held for it, and answers within this time.
constexpr int kPatienceMs = 15'000;

Result<Channel> connect_to_broker(const std::string& directory) {
  const std::vector<Fd> fillers = shim::skip_trap_windows();
  Fd socket = TRY(owned(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "create a socket"));
  // By an fd, because the path may be longer than an address.
  const Fd place = TRY(open_file(directory, O_PATH | O_DIRECTORY));
  sockaddr_un address{.sun_family = AF_UNIX};
  (path_of_fd(place.get()) + "/control").copy(address.sun_path, sizeof(address.sun_path) - 1);
  TRY(checked(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
              "connect"));
  return Channel(std::move(socket));
}

// Engines take "no such file" and "permission denied" for faults of the container's command.
Failure unreachable(const std::string& directory, const Error& error) {
  const char* cause = "none runs there; start `xdp-broker serve`";
  if (error.code == EACCES) cause = "only root may use it";
  if (error.code == ETIMEDOUT || error.code == EPIPE) cause = "it does not answer; see its log";
  return fail(error.code, "cannot reach the broker in {}: {}", directory, cause);
}

// Sends the request with the listener of a filter that is ours from now on. After a failure any
// trapped call may block.
template <typename Answer, typename Request>
Result<Answer> go_under_broker(const Invocation& invocation, Request request) {
  if (shim::is_under_broker())
    return fail(EALREADY, "the engine itself runs under a broker; start it outside");
  const Result<Channel> broker = connect_to_broker(invocation.broker_directory);
  if (!broker) return unreachable(invocation.broker_directory, broker.error());
  request.container_key = fmt::format("{}/{}", invocation.root, invocation.id);
  request.listener = share(TRY(shim::install_filter({.exact_procfs = request.exact_procfs})));
  Result<Answer> answer = broker->call<Answer>(control::Request{.body = request}, kPatienceMs);
  if (!answer && (answer.error().code == ETIMEDOUT || answer.error().code == EPIPE))
    return unreachable(invocation.broker_directory, answer.error());
  return answer;
}

Result<std::vector<std::string>> engines_command_line() {
  std::istringstream text(TRY(read_file(fmt::format("/proc/{}/cmdline", ::getppid()))));
  std::vector<std::string> words;
  for (std::string word; std::getline(text, word, '\0');) words.push_back(word);
  return words;
}

// The tenant has made what is there, so a symbolic link could lead the runtime out of it.
Result<> make_directories(fs::path directory, const fs::path& below) {
  for (const fs::path& name : below.relative_path()) {
    directory /= name;
    ::mkdir(directory.c_str(), 0755);
    struct stat status {};
    if (::lstat(directory.c_str(), &status) != 0 || S_ISLNK(status.st_mode))
      return fail(ELOOP, "cannot mount {}{}: it is no directory", shim::kBpffsPath, below.string());
  }
  return {};
}

Result<> prepare_container(const Invocation& invocation) {
  std::error_code error;
  const fs::path bundle = fs::canonical(invocation.bundle, error);
  if (error) return fail(error.value(), "the bundle {}: {}", invocation.bundle, error.message());
  const std::string path = bundle / invocation.config;
  const auto name_file = [&](const Error& cause) {
    return Error{cause.code, fmt::format("{}: {}", path, cause.text())};
  };
  const std::string text = TRY(read_config_file(path));
  const Config config = TRY(parse_config(text).map_error(name_file));
  const Identity identity =
      TRY(identify(config, invocation.id, bundle, TRY(engines_command_line())));

  const SharedFd owner = share(TRY(open_file(identity.owner, O_RDONLY | O_DIRECTORY)));
  const auto admission = TRY(go_under_broker<protocol::Admission>(
      invocation, control::StartContainer{.workload = {identity.name, identity.pod_namespace,
                                                       !config.host_bpffs_paths.empty(), owner},
                                          .profile_allows_bpf = config.profile_allows_bpf,
                                          .exact_procfs = config.wants_exact_procfs}));
  const fs::path directory = fs::absolute(invocation.broker_directory, error);
  const std::string mount_point = directory / protocol::kRuntimeMountsName / admission.mount_point;
  const std::string adapted =
      TRY(adapt_config(text, {mount_point, directory / "oci", admission.has_grant})
              .map_error(name_file));
  if (::move_mount(admission.bpffs->get(), "", AT_FDCWD, mount_point.c_str(),
                   MOVE_MOUNT_F_EMPTY_PATH) != 0) {
    return fail_errno("cannot mount on {}", mount_point);
  }
  for (const std::string& part : config.host_bpffs_paths) TRY(make_directories(mount_point, part));

  struct stat old {};
  TRY(checked(::stat(path.c_str(), &old), path.c_str()));
  return replace_file(path, contents_of(adapted), {old.st_mode & ALLPERMS, old.st_uid, old.st_gid});
}

Result<> prepare_added_process(const Invocation& invocation) {
  control::EnterContainer request;
  if (!invocation.process.empty())
    request.exact_procfs =
        TRY(parse_wish_for_exact_procfs(TRY(read_config_file(invocation.process))));
  TRY(go_under_broker<Done>(invocation, request));
  return {};
}

Result<> prepare(const Invocation& invocation) {
  // Without an id the runtime only prints its usage.
  if (invocation.id.empty()) return {};
  if (invocation.command == "create" || invocation.command == "run")
    return prepare_container(invocation);
  if (invocation.command == "exec") return prepare_added_process(invocation);
  if (invocation.command == "restore" || invocation.command == "checkpoint")
    return fail(EOPNOTSUPP, "a container under the broker cannot be checkpointed or restored");
  return {};
}

void report(const Invocation& invocation, const Error& error) {
  const std::string text = "xdp-broker-runtime: " + error.text();
  fmt::print(stderr, "{}\n", text);
  const Result<Fd> log = open_file(invocation.log, O_WRONLY | O_APPEND | O_CREAT, 0644);
  if (log) (void)write_all(log->get(), contents_of(log_entry(text) + "\n"));
}

Result<> run(Invocation invocation) {
  std::string runtime = TRY(invocation.find_runtime());
  TRY(prepare(invocation));
  std::vector<char*> words{runtime.data()};
  for (std::string& word : invocation.arguments) words.push_back(word.data());
  words.push_back(nullptr);
  shim::become(words.data());
}

}  // namespace
}  // namespace xb::oci

int main(int argc, char** argv) {
  const auto invocation = xb::oci::Invocation::parse({argv + 1, argv + argc});
  xb::oci::report(invocation, xb::oci::run(invocation).error());
  return 1;
}
