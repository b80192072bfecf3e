#include "base/process/process.hpp"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <thread>

#include "base/files.hpp"
#include "base/process/confinement.hpp"
#include "base/process/privileges.hpp"
#include "base/versions/catch.hpp"

namespace xb {
namespace {

Exit run_shell(const std::string& script, std::vector<Command::PassedFd> fds = {}) {
  return spawn({.path = "/bin/sh", .arguments = {"-c", script}, .fds = std::move(fds)})
      ->reap()
      .value();
}

// For what cannot be undone.
bool holds_in_child(const std::function<bool()>& claim) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(claim() ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

TEST_CASE("a child's end is reported") {
  CHECK(run_shell("exit 3").text() == "exited with status 3");
  CHECK(run_shell("kill -9 $$").text() == "was killed by SIGKILL");
  CHECK(spawn({.path = "/no/such/file"}).error().code == ENOENT);
}

TEST_CASE("a child gets the chosen fds, even if they trade places, and no other") {
  const Fd zero(::fcntl(open_file("/dev/zero", O_RDONLY)->get(), F_DUPFD, 20));
  const Fd null(::fcntl(open_file("/dev/null", O_RDONLY)->get(), F_DUPFD, 20));
  const Fd other(::dup(null.get()));
  const std::string script =
      fmt::format("cd /proc/$$/fd; [ {} -ef /dev/zero -a {} -ef /dev/null -a ! -e {} ]", null.get(),
                  zero.get(), other.get());
  CHECK(run_shell(script, {{zero.get(), null.get()}, {null.get(), zero.get()}}).status == 0);
}

TEST_CASE("dropping privileges fails while an earlier thread could regain them") {
  const auto drop_with_thread = [] {
    // setresuid() wakes every thread.
    std::thread([] {
      for (;;) ::pause();
    }).detach();
    return drop_privileges().has_value();
  };
  CHECK(holds_in_child([&] { return forbid_new_privileges() && drop_with_thread(); }));
  CHECK_FALSE(holds_in_child(drop_with_thread));
}

TEST_CASE("a confined process has only the liberties that it was given") {
  const auto can = [](Liberties liberties, const std::function<bool()>& act) {
    return holds_in_child([&] { return confine(liberties) && act(); });
  };
  // Not std::thread, whose type UBSan checks by way of a pipe.
  const auto start_thread = [] {
    pthread_t thread{};
    return ::pthread_create(
               &thread, nullptr, [](void* nothing) { return nothing; }, nullptr) == 0 &&
           ::pthread_join(thread, nullptr) == 0;
  };
  const auto open = [] { return open_file("/dev/null", O_RDONLY).has_value(); };
  const auto make_socket = [] { return ::socket(AF_UNIX, SOCK_STREAM, 0) >= 0; };
  const auto fork = [] { return ::fork() >= 0; };
  const auto exec = [] { return ::execl("/bin/true", "true", nullptr) == 0; };

  CHECK(can({}, start_thread));
  CHECK(can({}, std::not_fn(open)));
  CHECK(can({}, std::not_fn(make_socket)));
  CHECK(can({}, std::not_fn(fork)));
  CHECK(can({.fork = true}, fork));
  CHECK(can({.drive_devices = true}, open));
  CHECK(can({.drive_devices = true}, make_socket));
  CHECK(can({.fork = true, .drive_devices = true}, std::not_fn(exec)));
}

}  // namespace
}  // namespace xb
