#pragma once

#include "protocol/control.hpp"
#include "supervisor/directory.hpp"

namespace xb::cli {

// Asks the broker of one directory. A failure has code ECONNREFUSED if none runs there.
class ControlClient {
 public:
  explicit ControlClient(supervisor::Directory directory) : directory_(std::move(directory)) {}
  // For $XDP_BROKER_DIR.
  static Result<ControlClient> open();

  [[nodiscard]] const supervisor::Directory& directory() const { return directory_; }

  // Fails if a signal has stopped it, since much would then wait for ever.
  [[nodiscard]] Result<> require_running_supervisor() const;

  // If the broker dies in the request, its successor is asked. Makes no call that `run` traps.
  template <typename T = Done>
  Result<T> ask(const control::Request::Body& request, int patience_ms = kPatienceMs) const {
    for (int attempt = 1;; ++attempt) {
      Result<T> answer =
          TRY(connect(request)).template call<T>(control::Request{.body = request}, patience_ms);
      if (answer) return answer;
      if (answer.error().code != EPIPE || attempt == kAttempts) return explain(answer.error());
    }
  }

 private:
  static constexpr int kAttempts = 10;
  static constexpr int kPatienceMs = 60'000;

  Result<Channel> connect(const control::Request::Body& request) const;
  [[nodiscard]] Failure explain(const Error& error) const;

  supervisor::Directory directory_;
};

}  // namespace xb::cli
