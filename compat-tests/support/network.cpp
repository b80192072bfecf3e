#include "compat-tests/support/network.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

namespace compat {
namespace {

constexpr size_t kLargestFrame = 1 << 16;
// A frame that has been through XDP may be charged a whole page, and the default holds only 50.
constexpr int kReceiveBufferSize = 4 << 20;

Handle open_current_namespace() {
  return Handle(::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
}

Handle open_raw_socket(const std::string& interface, u16 ether_type) {
  Handle socket(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  int on = 1;
  must(outcome_of(::setsockopt(socket, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on))),
       "PACKET_IGNORE_OUTGOING");
  must(outcome_of(::setsockopt(socket, SOL_SOCKET, SO_RCVBUFFORCE, &kReceiveBufferSize,
                               sizeof(kReceiveBufferSize))),
       "SO_RCVBUFFORCE");
  sockaddr_ll address{.sll_family = AF_PACKET,
                      .sll_protocol = htons(ether_type),
                      .sll_ifindex = ifindex_of(interface)};
  must(outcome_of(::bind(socket, reinterpret_cast<sockaddr*>(&address), sizeof(address))), "bind");
  return socket;
}

// An interface drops what it is given until the kernel has noticed its carrier.
void wait_for_carrier(const NetworkNamespace& where, const std::string& interface) {
  auto is_up = [&] {
    return where.run("ip link show " + interface).find("state UP") != std::string::npos;
  };
  if (!wait_until(is_up)) throw std::runtime_error(interface + " did not come up");
}

}  // namespace

NetworkNamespace::NetworkNamespace() {
  on_another_thread([this] {
    must(outcome_of(::unshare(CLONE_NEWNET)), "unshare");
    fd_ = open_current_namespace();
    shell("ip link set lo up");
  });
}

NetworkNamespace::Visit::Visit(const NetworkNamespace& where) : home_(open_current_namespace()) {
  must(outcome_of(::setns(where.fd(), CLONE_NEWNET)), "setns");
}

NetworkNamespace::Visit::~Visit() { ::setns(home_, CLONE_NEWNET); }

std::string NetworkNamespace::run(const std::string& command) const {
  Visit visit(*this);
  return shell(command);
}

std::string NetworkNamespace::path() const {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), fd());
}

RawSocket::RawSocket(const std::string& interface, u16 ether_type)
    : socket_(open_raw_socket(interface, ether_type)) {}

RawSocket::RawSocket(const NetworkNamespace& where, const std::string& interface, u16 ether_type) {
  NetworkNamespace::Visit visit(where);
  socket_ = open_raw_socket(interface, ether_type);
}

void RawSocket::send(ByteView frame) const {
  must(outcome_of(::send(socket_, frame.data(), frame.size(), 0)), "sending a frame");
}

std::optional<Bytes> RawSocket::receive(std::chrono::milliseconds limit) const {
  pollfd readable{.fd = socket_, .events = POLLIN};
  if (::poll(&readable, 1, static_cast<int>(patiently(limit).count())) != 1) return std::nullopt;
  Bytes frame(kLargestFrame);
  frame.resize(must(outcome_of(::recv(socket_, frame.data(), frame.size(), 0)), "recv"));
  return frame;
}

VethPair::VethPair(const VethSpec& spec) {
  auto shape = fmt::format("mtu {0} numrxqueues {1} numtxqueues {1}", spec.mtu, spec.queues);
  static constexpr char kBringUp[] =
      "echo 1 > /proc/sys/net/ipv6/conf/{0}/disable_ipv6 && ip address add {1}/24 dev {0} && "
      "ip link set {0} up";
  host.run(
      fmt::format("ip link add v0 address 02:00:00:00:00:01 {0} type veth "
                  "peer name v1 address 02:00:00:00:00:02 {0} netns {1}",
                  shape, peer.path()));
  host.run(fmt::format(kBringUp, "v0", "10.0.0.1"));
  peer.run("ethtool -K v1 gro on && " + fmt::format(kBringUp, "v1", "10.0.0.2"));
  wait_for_carrier(host, "v0");
  wait_for_carrier(peer, "v1");
  ifindex_ = ifindex_of("v0");
}

RawSocket VethPair::host_socket(u16 ether_type) const { return {host, "v0", ether_type}; }
RawSocket VethPair::peer_socket(u16 ether_type) const { return {peer, "v1", ether_type}; }

int ifindex_of(const std::string& interface) {
  unsigned index = ::if_nametoindex(interface.c_str());
  if (index == 0) throw std::runtime_error("no interface is named " + interface);
  return static_cast<int>(index);
}

}  // namespace compat
