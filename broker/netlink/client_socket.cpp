#include "broker/netlink/client_socket.hpp"

#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>

namespace xb::broker {
namespace {

sockaddr_nl address_by(int (*get)(int, sockaddr*, socklen_t*), int socket) {
  sockaddr_nl address{};
  socklen_t size = sizeof(address);
  get(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

}  // namespace

// Zero if the file has no such option.
template <typename T>
T ClientSocket::option(int level, int name) const {
  T value{};
  socklen_t size = sizeof(value);
  ::getsockopt(fd(), level, name, &value, &size);
  return value;
}

Result<std::optional<ClientSocket>> ClientSocket::of(const Client& client, int number) {
  auto file = client.copy_fd(number);
  if (!file && file.error().code == EBADF) return std::nullopt;
  ClientSocket socket(TRY(std::move(file)));
  if (socket.option<int>(SOL_SOCKET, SO_DOMAIN) != AF_NETLINK ||
      socket.option<int>(SOL_SOCKET, SO_PROTOCOL) != NETLINK_ROUTE) {
    return std::nullopt;
  }
  return socket;
}

u64 ClientSocket::cookie() const { return option<u64>(SOL_SOCKET, SO_COOKIE); }

bool ClientSocket::is_nonblocking() const { return (::fcntl(fd(), F_GETFL) & O_NONBLOCK) != 0; }

std::optional<std::chrono::microseconds> ClientSocket::receive_timeout() const {
  constexpr time_t kLongerThanAnyUptime = time_t{1} << 32;
  const auto timeout = option<timeval>(SOL_SOCKET, SO_RCVTIMEO);
  if (!timerisset(&timeout) || timeout.tv_sec > kLongerThanAnyUptime) return std::nullopt;
  return std::chrono::seconds(timeout.tv_sec) + std::chrono::microseconds(timeout.tv_usec);
}

size_t ClientSocket::max_send_size() const {
  constexpr int kKernelReserve = 32;
  return option<int>(SOL_SOCKET, SO_SNDBUF) - kKernelReserve;
}

bool ClientSocket::is_connected_to_a_process() const {
  return address_by(::getpeername, fd()).nl_pid != 0;
}

Result<Fd> ClientSocket::open_network_namespace() const {
  return owned(::ioctl(fd(), SIOCGSKNS), "find a socket's network namespace");
}

bool ClientSocket::has_option(int name) const { return option<int>(SOL_NETLINK, name) != 0; }

void ClientSocket::set_option(int name, bool on) const {
  const int value = on ? 1 : 0;
  ::setsockopt(fd(), SOL_NETLINK, name, &value, sizeof(value));
}

u32 ClientSocket::bind_for(pid_t process) const {
  for (const u32 port : {static_cast<u32>(process), 0U}) {
    // The address also carries the groups that it has joined.
    sockaddr_nl address = address_by(::getsockname, fd());
    if (address.nl_pid != 0) break;
    address.nl_pid = port;
    if (::bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0) break;
  }
  return address_by(::getsockname, fd()).nl_pid;
}

Result<> ClientSocket::send_to_kernel(ByteView datagram) const {
  const sockaddr_nl kernel{.nl_family = AF_NETLINK};
  TRY(checked(::sendto(fd(), datagram.data(), datagram.size(), MSG_DONTWAIT,
                       reinterpret_cast<const sockaddr*>(&kernel), sizeof(kernel)),
              "send on a client's netlink socket"));
  return {};
}

}  // namespace xb::broker
