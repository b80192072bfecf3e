#pragma once

#include <sys/socket.h>

#include <string>

#include "base/wire.hpp"

namespace xb::broker {

// Where the supervisor leaves listening sockets in the vault, each as a SharedFd.
constexpr const char* kMetricsSocketKey = "socket/metrics";
constexpr const char* kOciSocketKey = "socket/oci";

struct TcpAddress {
  sockaddr_storage address{};
  socklen_t size = 0;
};

// "9464", "192.0.2.1:9464" or "[::1]:9464". A port alone is on loopback.
Result<TcpAddress> parse_tcp_address(const std::string& text);
Result<Fd> listen_on_tcp(const std::string& text);

// Waits for as long as it takes, also while this process is out of fds.
Fd accept_connection(int listening);

// The process at the other end of a Unix socket. EPERM unless it is root's.
Result<pid_t> trusted_peer(int socket);

// Fails unless an fd that was sent to us is a seccomp listener.
Result<> check_is_listener(const SharedFd& fd);

}  // namespace xb::broker
