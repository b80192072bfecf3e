#pragma once

#include "base/channel.hpp"
#include "broker/common/event.hpp"
#include "broker/common/locks.hpp"
#include "protocol/dataplane.hpp"

namespace xb::broker {

// The broker's channel to whichever dataplane is running.
class DataplaneLink {
 public:
  // Changes to the channel that the supervisor has announced.
  void connect(pid_t pid, Channel channel);

  // From connect(). The listeners must tell the dataplane, new or not, all that it should have.
  Event<> connected;

  // Fails at once with EPIPE while no dataplane answers, so a lock may be held across it.
  template <typename T = Done>
  Result<T> call(const protocol::DataplaneRequest& request) {
    const std::lock_guard lock(calling_);
    TRY(send(request));
    Result<T> answer = channel_.await<T>(kAnswerTimeoutMs);
    if (!answer) return give_up_if_stuck(std::move(answer.error()));
    return answer;
  }

  // Waits until a dataplane runs and `connected` is done. Hold no lock across it.
  Result<> wait_until_ready(std::chrono::seconds patience = std::chrono::seconds(20));
  // Why no dataplane can start. Waiting fails at once from then on, until one is ready.
  void note_trouble(std::string why);
  [[nodiscard]] std::string trouble() const;
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] pid_t pid() const;
  // Those that hold maps and namespaces without being their users.
  [[nodiscard]] std::array<pid_t, 3> own_processes() const {
    return {::getpid(), ::getppid(), pid()};
  }

 private:
  static constexpr int kAnswerTimeoutMs = 20'000;

  Result<> send(const protocol::DataplaneRequest& request);
  Failure give_up_if_stuck(Error error);

  Mutex calling_{Rank::channel};
  Channel channel_;
  mutable Mutex mutex_{Rank::table};
  std::condition_variable_any became_ready_;
  bool ready_ = false;
  pid_t pid_ = 0;
  std::string trouble_;
};

}  // namespace xb::broker
