// The fuzzer's process is the broker, beside a real supervisor, dataplane, compiler and client. The
// supervisor starts this executable again as its broker, and that only passes its channel on to us.

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "base/channel.hpp"
#include "base/files.hpp"
#include "base/process/process.hpp"
#include "broker/broker.hpp"
#include "fuzz/target.hpp"
#include "supervisor/directory.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::fuzz {
namespace {

constexpr const char* kDirectory = "/run/xdp-broker";
// A map's memory is a file, so a limit on files bounds what a script can allocate.
constexpr rlim_t kLargestFile = 16 << 20;

Channel* client = nullptr;

[[noreturn]] void pass_channel_on() {
  end_with_parent();
  require(Channel(Fd(STDIN_FILENO)).send(share(Fd(protocol::kSupervisorFd))).has_value());
  for (;;) ::pause();
}

Result<> isolate() {
  TRY(checked(::unshare(CLONE_NEWNS | CLONE_NEWNET), "unshare"));
  TRY(checked(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make / private"));
  TRY(checked(::mount("tmpfs", "/run", "tmpfs", 0, nullptr), "mount /run"));
  ::setenv(supervisor::Directory::kVariable, kDirectory, 1);
  return {};
}

Result<pid_t> fork_supervisor(const Channel& input) {
  const pid_t supervisor = TRY(checked(::fork(), "fork"));
  if (supervisor != 0) return supervisor;
  end_with_parent();
  ::dup2(input.fd(), STDIN_FILENO);
  const Result<> ended = supervisor::supervise(
      {.config = supervisor::Config{
           .settings = {.directory = kDirectory, .log_level = log::Level::error}}});
  if (!ended) log::error("{}", ended.error().text());
  ::_exit(EXIT_FAILURE);
}

// Leaves us as the supervisor's own child would be: with its channel, and in its mount namespace.
Result<> take_brokers_place() {
  TRY(checked(::dup2(STDERR_FILENO, protocol::kSupervisorFd), "reserve the channel's number"));
  auto [ours, theirs] = TRY(Channel::create_pair());
  const pid_t supervisor = TRY(fork_supervisor(theirs));
  theirs = {};
  const SharedFd channel = TRY(ours.receive<SharedFd>());
  TRY(checked(::dup2(channel->get(), protocol::kSupervisorFd), "place the channel"));
  const std::filesystem::path directory = std::filesystem::current_path();
  TRY(checked(::setns(TRY(Process::open(supervisor)).fd(), CLONE_NEWNS), "join the supervisor"));
  std::filesystem::current_path(directory);
  return {};
}

Result<> start_client() {
  auto [ours, theirs] = TRY(Channel::create_pair());
  const std::string caller = TRY(sibling_executable("fuzz-bpf_attr-client"));
  TRY(spawn({.path = TRY(sibling_executable("xdp-broker")),
             .arguments = {"run", "--", caller},
             .fds = {{theirs.fd(), STDIN_FILENO}}}));
  theirs = {};
  client = new Channel(std::move(ours));
  TRY(client->call(Bytes()));
  return {};
}

Result<> start() {
  TRY(isolate());
  TRY(take_brokers_place());
  std::signal(SIGPIPE, SIG_IGN);
  std::thread(broker::run_broker).detach();
  TRY(start_client());
  const rlimit files{kLargestFile, RLIM_INFINITY};
  TRY(checked(::setrlimit(RLIMIT_FSIZE, &files), "limit the size of maps"));
  return {};
}

}  // namespace

void try_bpf_attr(ByteView input) {
  std::signal(SIGXFSZ, SIG_IGN);  // libFuzzer would take it for a failure.
  require(client->call(Bytes(input.begin(), input.end())).has_value());
}

}  // namespace xb::fuzz

// NOLINTNEXTLINE(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  if (*argc == 2 && std::string_view((*argv)[1]) == xb::supervisor::kBrokerSubcommand) {
    xb::fuzz::pass_channel_on();
  }
  xb::log::start("fuzzer");
  const xb::Result<> started = xb::fuzz::start();
  if (started) return 0;
  xb::log::error("{}", started.error().text());
  ::_exit(EXIT_FAILURE);
}
