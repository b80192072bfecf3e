#include "supervisor/child.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <algorithm>
#include <csignal>
#include "protocol/build.hpp"
#include "protocol/supervisor.hpp"

namespace xb::supervisor {
namespace {

using namespace std::chrono_literals;

// The least time between two starts doubles in a crash loop. For a child that did come up, it
// stays well below the second within which we promise service.
constexpr std::chrono::milliseconds kShortestInterval = 50ms;
constexpr std::chrono::milliseconds kLongestAfterCrash = 500ms;
constexpr std::chrono::milliseconds kLongestInTrouble = 4s;
constexpr auto kHealthyLifetime = 2s;
constexpr auto kLongestExit = 200ms;

// Having ended is not enough, since a debugger reaps it first.
bool can_be_reaped(const Process& child) {
  siginfo_t info{};
  return ::waitid(P_PIDFD, child.fd(), &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

}  // namespace

Child::~Child() {
  if (!process_) return;
  process_.kill_and_reap();
  roster_.set(seat_, 0);
}

bool Child::start() {
  started_ = Clock::now();
  last_words_.reset();
  is_killed_ = false;
  Result<> started = spawn_enrolled();
  if (started) return true;
  roster_.set(seat_, 0);
  note_trouble(std::move(started.error()));
  return false;
}

Result<> Child::spawn_enrolled() {
  auto [ours, theirs] = TRY(Channel::create_pair());
  // A child that has stopped reading must not stop the supervisor.
  const timeval patience{.tv_sec = 2};
  TRY(checked(::setsockopt(ours.fd(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)),
              "SO_SNDTIMEO"));
  pulse_ = TRY(PulseWatch::create());
  TRY(protocol::announce_build(ours));
  TRY(ours.send(
      protocol::Enrolment{pulse_.memory(), roster_.for_reading(), roster_.give_new_name(seat_)}));
  Command command = command_;
  command.fds = {{theirs.fd(), protocol::kSupervisorFd}};
  command.own_process_group = true;
  process_ = TRY(spawn(command));
  channel_ = std::move(ours);
  return {};
}

void Child::note_up() {
  is_up_ = true;
  if (std::exchange(trouble_, std::nullopt)) log::info("the {} has started after all", name_);
}

void Child::note_trouble(Error error) {
  error.why = fmt::format("the {} cannot start: {}", name_, error.text());
  trouble_ = std::move(error);
  interval_ = std::clamp(interval_ * 2, kShortestInterval, kLongestInTrouble);
  due_ = started_ + interval_;
}

void Child::close_channel() {
  channel_ = {};
  hung_up_ = Clock::now();
  if (is_killed_) roster_.set(seat_, 0);
}

bool Child::lingers() const {
  return process_ && is_killed_ && channel_.fd() < 0 && Clock::now() - hung_up_ > kLongestExit;
}

void Child::check_pulse() {
  std::erase_if(lingering_, [](Process& old) { return can_be_reaped(old) && old.reap(); });
  if (process_ && pulse_.look(process_.is_stopped())) kill("is hung");
}

void Child::kill(std::string_view reason) {
  if (!process_ || std::exchange(is_killed_, true)) return;
  log::error("the {} {}; killing it", name_, reason);
  (void)process_.send_signal(SIGKILL);
}

Result<Exit> Child::reap(bool is_expected) {
  if (!can_be_reaped(process_)) lingering_.push_back(std::exchange(process_, {}));
  const Exit exit = process_ ? TRY(process_.reap()) : Exit{.signal = SIGKILL};
  roster_.set(seat_, 0);
  close_channel();
  const bool was_up = std::exchange(is_up_, false);
  // A SIGKILL is no sign that the next start will fail.
  const bool is_own_fault = exit.signal != SIGKILL || last_words_;
  if (is_expected) return exit;
  if (is_own_fault && !was_up) {
    note_trouble(last_words_.value_or(Error{ECHILD, "it " + exit.text()}));
    return exit;
  }
  log::warning("the {} {}{}; restarting it", name_, exit.text(),
               last_words_ ? ": " + last_words_->text() : "");
  const bool is_looping = is_own_fault && Clock::now() - started_ < kHealthyLifetime;
  interval_ = is_looping ? std::clamp(interval_ * 2, kShortestInterval, kLongestAfterCrash)
                         : kShortestInterval;
  due_ = started_ + interval_;
  return exit;
}

PreviousDataplane Child::pass_on() {
  if (!process_ || channel_.fd() < 0) return {};
  roster_.set(state::Roster::previous_dataplane, roster_.name_in(seat_));
  roster_.set(seat_, 0);
  return {std::exchange(process_, {}), share(channel_.release())};
}

}  // namespace xb::supervisor
