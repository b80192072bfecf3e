#pragma once

#include <utility>

#include "base/wire.hpp"

namespace xb {

// The answer of a request that can only succeed or fail.
struct Done {};

// One end of a connection that carries whole messages of any size, with fds. A message arrives
// whole or not at all, even if its sender is killed. A closed peer gives EPIPE.
//
// Threads may send at the same time; callers that await an answer must take turns.
class Channel {
 public:
  Channel() = default;
  // Takes a connected SOCK_SEQPACKET socket.
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}
  static Result<std::pair<Channel, Channel>> create_pair();

  [[nodiscard]] int fd() const { return socket_.get(); }
  Fd release() { return std::move(socket_); }

  Result<> send_message(const Message& message) const;
  // Gives ETIMEDOUT after `timeout_ms`; -1 waits for ever.
  Result<Message> receive_message(int timeout_ms = -1) const;

  template <typename T>
  Result<> send(const T& value) const {
    return send_message(encode(value));
  }

  template <typename T>
  Result<T> receive(int timeout_ms = -1) const {
    return decode<T>(TRY(receive_message(timeout_ms)));
  }

  // Sends a value or an error to a peer in `await<T>()`.
  template <typename T>
  Result<> answer(const Result<T>& result) const {
    if constexpr (std::is_void_v<T>) {
      return result ? send(Answer<Done>(Done{})) : send(Answer<Done>(result.error()));
    } else {
      return result ? send(Answer<T>(*result)) : send(Answer<T>(result.error()));
    }
  }

  template <typename T = Done>
  Result<T> await(int timeout_ms = -1) const {
    Answer<T> answer = TRY(receive<Answer<T>>(timeout_ms));
    if (Error* error = std::get_if<Error>(&answer)) return fail(std::move(*error));
    return std::move(*std::get_if<T>(&answer));
  }

  template <typename T = Done, typename Request>
  Result<T> call(const Request& request, int timeout_ms = -1) const {
    TRY(send(request));
    return await<T>(timeout_ms);
  }

 private:
  template <typename T>
  using Answer = std::variant<T, Error>;

  Fd socket_;
};

}  // namespace xb
