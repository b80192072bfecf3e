#include "supervisor/child.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "protocol/build.hpp"
#include "protocol/supervisor.hpp"

namespace xb::supervisor {
namespace {

constexpr std::chrono::milliseconds kShortestInterval{50};
constexpr std::chrono::milliseconds kLongestInterval{500};
constexpr std::chrono::seconds kHealthyLifetime{2};

// The least time between two starts of a child, given the previous such interval and how the child
// ended. It grows in a crash loop, and stays well below the second within which we promise service.
std::chrono::milliseconds restart_interval(std::chrono::milliseconds previous,
                                           Child::Clock::duration lifetime, const Exit& exit) {
  // A SIGKILL comes from outside, and is no sign that the next start will fail.
  if (exit.signal == SIGKILL || lifetime >= kHealthyLifetime) return kShortestInterval;
  return std::clamp(previous * 2, kShortestInterval, kLongestInterval);
}

}  // namespace

Result<> Child::start() {
  started_ = Clock::now();
  due_ = started_ + kLongestInterval;
  auto [ours, theirs] = TRY(Channel::create_pair());
  // A child that has stopped reading must not stop the supervisor for ever.
  const timeval patience{.tv_sec = 10};
  TRY(checked(::setsockopt(ours.fd(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)),
              "SO_SNDTIMEO"));
  TRY(protocol::announce_build(ours));
  Command command = command_;
  command.fds = {{theirs.fd(), protocol::kSupervisorFd}};
  command.own_process_group = true;
  process_ = TRY(spawn(command));
  channel_ = std::move(ours);
  return {};
}

Result<Exit> Child::reap() {
  const Exit exit = TRY(process_.reap());
  interval_ = restart_interval(interval_, Clock::now() - started_, exit);
  due_ = started_ + interval_;
  return exit;
}

}  // namespace xb::supervisor
