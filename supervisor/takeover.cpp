#include "supervisor/takeover.hpp"

#include <sys/socket.h>

#include <thread>

#include "base/log.hpp"
#include "protocol/supervised.hpp"

namespace xb::supervisor {

// The lock belongs to a process, so each side takes it for itself.
Result<> Takeover::send_belongings(const Channel& other) {
  succession_.lock() = nullptr;
  return protocol::send_held_fds(other, TRY(succession_.belongings()));
}

Result<> Takeover::relieve_predecessor() {
  constexpr int kPatienceMs = 30'000;
  Result<Channel> predecessor = directory_.connect_for_takeover();
  if (!predecessor) {
    return fail(EADDRINUSE,
                "a broker (pid {}) serves {} without --take-over; end it with `xdp-broker stop`",
                directory_.owner().value_or(0), directory_.path());
  }
  TRY(predecessor->await(kPatienceMs));
  TRY(succession_.adopt(TRY(protocol::receive_held_fds(*predecessor))));
  succession_.lock() = share(TRY(directory_.lock()));
  predecessor_ = std::move(*predecessor);
  return {};
}

void Takeover::dismiss_predecessor() {
  if (const auto predecessor = std::exchange(predecessor_, std::nullopt))
    (void)predecessor->answer(Result<>());
}

Failure Takeover::give_back(const Error& cause) {
  TRY(predecessor_->answer(Result<>(fail(cause))));
  TRY(send_belongings(*predecessor_));
  return fail(cause.code, "cannot take over: {}; the previous broker goes on", cause.text());
}

Result<> Takeover::listen() {
  listening_ = TRY(directory_.listen_for_takeover());
  return {};
}

bool Takeover::accept_newcomer(bool is_busy) {
  Channel newcomer(Fd(::accept4(listening_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  Result<> answer;
  if (is_busy) answer = fail(EBUSY, "the running broker is restarting or ending; try again");
  if (!newcomer.answer(answer) || is_busy) return false;
  log::info("yielding to another broker");
  newcomer_ = std::move(newcomer);
  return true;
}

Result<> Takeover::yield(const Installation& ours, const Config& config) {
  TRY(succession_.begin(ours, config));
  listening_ = {};
  const Result<Done> outcome =
      send_belongings(*newcomer_).and_then([&] { return newcomer_->await(); });
  if (outcome) {
    succession_.previous_dataplane.process.kill_and_reap();
    return {};
  }
  // If it was killed, our own copies must do.
  if (Result<HeldFds> returned = protocol::receive_held_fds(*newcomer_))
    TRY(succession_.adopt(*returned));
  Result<Fd> lock = directory_.lock();
  for (int tries = 0; !lock && tries < 500; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    lock = directory_.lock();
  }
  // Whoever has it now serves the directory, which we must then leave alone.
  if (!lock) return {};
  succession_.lock() = share(std::move(*lock));
  return fail(outcome.error());
}

}  // namespace xb::supervisor
