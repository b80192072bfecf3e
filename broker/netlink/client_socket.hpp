#pragma once

#include <chrono>
#include <optional>

#include "broker/client/client.hpp"
#include "broker/network/rtnetlink.hpp"

namespace xb::broker {

// Our own reference to a client's route netlink socket, for the length of one call.
class ClientSocket {
 public:
  // Nothing if the client's fd is any other kind of file, or not open.
  static Result<std::optional<ClientSocket>> of(const Client& client, int number);
  explicit ClientSocket(Fd socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int fd() const { return socket_.get(); }
  // No other socket ever has the same.
  [[nodiscard]] u64 cookie() const;
  [[nodiscard]] bool is_nonblocking() const;
  [[nodiscard]] std::optional<std::chrono::microseconds> receive_timeout() const;
  [[nodiscard]] size_t max_send_size() const;
  [[nodiscard]] bool is_connected_to_a_process() const;
  // The one that it was created in.
  [[nodiscard]] Result<Fd> open_network_namespace() const;

  // A boolean option of level SOL_NETLINK.
  [[nodiscard]] bool has_option(int name) const;
  void set_option(int name, bool on) const;

  // Gives it the port that a first send by `process` would, unless it has one. Returns its port.
  [[nodiscard]] u32 bind_for(pid_t process) const;
  // The kernel judges it by the calling thread's capabilities, and answers into the socket.
  Result<> send_to_kernel(ByteView datagram) const;

 private:
  template <typename T>
  [[nodiscard]] T option(int level, int name) const;

  Fd socket_;
};

}  // namespace xb::broker
