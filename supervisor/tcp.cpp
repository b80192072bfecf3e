#include "supervisor/tcp.hpp"

#include <netdb.h>

#include <cstring>

#include "base/numbers.hpp"
#include "base/types.hpp"

namespace xb::supervisor {

Result<TcpAddress> parse_tcp_address(const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string port = text.substr(colon + 1);
  std::string host = colon == std::string::npos ? "" : text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host == "localhost") host = "127.0.0.1";

  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (parse_number<u16>(port).value_or(0) == 0 ||
      ::getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) {
    return fail(EINVAL,
                "\"{}\" is not an address; write one such as 9464, 0.0.0.0:9464 or [::1]:9464",
                text);
  }
  TcpAddress parsed{.size = found->ai_addrlen};
  std::memcpy(&parsed.address, found->ai_addr, found->ai_addrlen);
  ::freeaddrinfo(found);
  return parsed;
}

Result<Fd> listen_on_tcp(const std::string& text) {
  const TcpAddress local = TRY(parse_tcp_address(text));
  Fd socket(::socket(local.address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&local.address), local.size) == 0 &&
      ::listen(socket.get(), SOMAXCONN) == 0) {
    return socket;
  }
  const Error error{errno};
  return fail(error.code, "cannot listen on {}: {}; choose another address", text, error.text());
}

bool listens_on(int socket, const std::string& text) {
  const Result<TcpAddress> wanted = parse_tcp_address(text);
  TcpAddress local{.size = sizeof(local.address)};
  return wanted &&
         ::getsockname(socket, reinterpret_cast<sockaddr*>(&local.address), &local.size) == 0 &&
         local.size == wanted->size &&
         std::memcmp(&local.address, &wanted->address, local.size) == 0;
}

}  // namespace xb::supervisor
