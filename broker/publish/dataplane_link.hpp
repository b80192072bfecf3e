#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/channel.hpp"
#include "protocol/dataplane.hpp"

namespace xb::broker {

// The broker's channel to whichever dataplane is running.
class DataplaneLink {
 public:
  // Follows the supervisor's announcements. Each time there is a new channel, `resync` runs on the
  // link's own thread and must tell the dataplane, new or not, all that it should have.
  void start(Channel announcements, std::function<void()> resync);

  // Fails at once with EPIPE while no dataplane answers, so a lock may be held across it.
  template <typename T = Done>
  Result<T> call(const protocol::DataplaneRequest& request) {
    const std::lock_guard lock(calling_);
    TRY(send(request));
    Result<T> answer = channel_.await<T>(kAnswerTimeoutMs);
    if (!answer) return give_up_if_stuck(std::move(answer.error()));
    return answer;
  }

  // Waits until a dataplane runs and `resync` has finished with it. Hold no lock across it.
  Result<> wait_until_ready();
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] pid_t pid() const;

 private:
  static constexpr int kAnswerTimeoutMs = 20'000;

  Result<> send(const protocol::DataplaneRequest& request);
  Failure give_up_if_stuck(Error error);
  void follow(const Channel& announcements, const std::function<void()>& resync);

  std::mutex calling_;
  Channel channel_;
  mutable std::mutex mutex_;
  std::condition_variable became_ready_;
  bool ready_ = false;
  pid_t pid_ = 0;
};

}  // namespace xb::broker
