#pragma once

#include <sys/socket.h>

#include <string>

#include "base/fd.hpp"

namespace xb::supervisor {

struct TcpAddress {
  sockaddr_storage address{};
  socklen_t size = 0;
};

// "9464", "192.0.2.1:9464" or "[::1]:9464". A port alone is on loopback.
Result<TcpAddress> parse_tcp_address(const std::string& text);
Result<Fd> listen_on_tcp(const std::string& text);

bool listens_on(int socket, const std::string& text);

}  // namespace xb::supervisor
