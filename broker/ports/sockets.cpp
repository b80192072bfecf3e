#include "broker/ports/sockets.hpp"

#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/if_xdp.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/linux_bpf.hpp"
#include "base/shared_memory.hpp"

namespace xb::broker {
namespace {

using namespace std::chrono_literals;

constexpr u16 kUseMultiBuffer = 1U << 4;  // XDP_USE_SG, from Linux 6.6.
constexpr int kSendBufferSize = 8 << 20;
constexpr int kBusyPollMicroseconds = 20;
constexpr int kBusyPollBudget = 64;
// The kernel frees a queue some time after its last socket has closed.
constexpr auto kQueueReleaseTimeout = 2s;
constexpr size_t kMaxClosingThreads = 64;

Result<Fd> socket_in(const NetworkNamespace& network, int family, int type, const char* what) {
  Fd socket;
  TRY(network.run_inside([&]() -> Result<> {
    socket = TRY(owned(::socket(family, type | SOCK_CLOEXEC, 0), what));
    return {};
  }));
  return socket;
}

Result<Fd> sending_socket_in(const NetworkNamespace& network, int family, const char* what) {
  Fd socket = TRY(socket_in(network, family, SOCK_RAW, what));
  TRY(set_option(socket.get(), SOL_SOCKET, SO_SNDBUFFORCE, kSendBufferSize, "size a send buffer"));
  return socket;
}

Result<> register_memory(int socket, const Mapping& memory) {
  // Not the header's xdp_umem_reg: newer kernels read its padding as another field.
  const struct {
    u64 address, length;
    u32 chunk_size, headroom;
  } registration{reinterpret_cast<u64>(memory.data()), memory.size(), protocol::kXskChunkSize, 0};
  return set_option(socket, SOL_XDP, XDP_UMEM_REG, registration,
                    "pin the memory for frames, which takes CAP_IPC_LOCK");
}

Result<> size_rings(int socket, u32 rx_size, u32 tx_size) {
  for (const int ring : {XDP_RX_RING, XDP_UMEM_FILL_RING}) {
    TRY(set_option(socket, SOL_XDP, ring, rx_size, "create a ring"));
  }
  for (const int ring : {XDP_TX_RING, XDP_UMEM_COMPLETION_RING}) {
    TRY(set_option(socket, SOL_XDP, ring, tx_size, "create a ring"));
  }
  return {};
}

// 0, or the errno.
int try_bind(int socket, u32 ifindex, u32 queue, u16 flags) {
  const sockaddr_xdp address{
      .sxdp_family = AF_XDP, .sxdp_flags = flags, .sxdp_ifindex = ifindex, .sxdp_queue_id = queue};
  const auto* generic_address = reinterpret_cast<const sockaddr*>(&address);
  return ::bind(socket, generic_address, sizeof(address)) == 0 ? 0 : errno;
}

Result<> bind_when_free(int socket, u32 ifindex, u32 queue, u16 flags) {
  const auto deadline = std::chrono::steady_clock::now() + kQueueReleaseTimeout;
  while (true) {
    const int error = try_bind(socket, ifindex, queue, flags | XDP_USE_NEED_WAKEUP);
    if (error == 0) return {};
    if (error != EBUSY) return fail(error, "bind queue {}: {}", queue, Error{error}.text());
    if (std::chrono::steady_clock::now() > deadline) {
      return fail(EBUSY,
                  "queue {} is bound by another AF_XDP socket; stop that program or choose another "
                  "interface",
                  queue);
    }
    std::this_thread::sleep_for(5ms);
  }
}

// Returns the flags that worked.
Result<u16> bind_best(int socket, u32 ifindex, u32 queue, const std::vector<u16>& choices) {
  Result<> bound;
  for (const u16 flags : choices) {
    bound = bind_when_free(socket, ifindex, queue, flags);
    if (bound) return flags;
    if (bound.error().code == EBUSY) break;
  }
  return fail(bound.error());
}

bool enable_busy_polling(int socket) {
  return set_option(socket, SOL_SOCKET, SO_PREFER_BUSY_POLL, 1, "busy poll") &&
         set_option(socket, SOL_SOCKET, SO_BUSY_POLL, kBusyPollMicroseconds, "busy poll") &&
         set_option(socket, SOL_SOCKET, SO_BUSY_POLL_BUDGET, kBusyPollBudget, "busy poll");
}

// For a driver that does not say. Such a driver has no zero-copy either, so asking for that binds
// nothing, and the errno tells whether the queue exists.
Result<QueueCounts> probe_queues(const InterfaceRef& interface, const Interface& details) {
  if (details.rx_queues <= 1) return QueueCounts();
  const Fd socket = TRY(socket_in(*interface.network, AF_XDP, SOCK_RAW, "create an AF_XDP socket"));
  TRY(register_memory(socket.get(), TRY(Mapping::anonymous(protocol::kXskChunkSize))));
  TRY(size_rings(socket.get(), 1, 1));
  u32 count = 1;
  while (count < details.rx_queues &&
         try_bind(socket.get(), interface.index, count, XDP_ZEROCOPY) != EINVAL) {
    ++count;
  }
  return QueueCounts{.rx = count, .tx = std::min(count, details.tx_queues)};
}

}  // namespace

// With protocol 0, it receives nothing.
Result<Fd> open_packet_socket(const NetworkNamespace& network) {
  Fd socket = TRY(sending_socket_in(network, AF_PACKET, "create a packet socket"));
  TRY(set_option(socket.get(), SOL_PACKET, PACKET_VNET_HDR, 1, "set PACKET_VNET_HDR"));
  return socket;
}

Result<Fd> open_wire_socket(const NetworkNamespace& network) {
  Fd socket = TRY(open_packet_socket(network));
  TRY(set_option(socket.get(), SOL_PACKET, PACKET_QDISC_BYPASS, 1, "set PACKET_QDISC_BYPASS"));
  return socket;
}

Result<QueueCounts> count_queues(const InterfaceRef& interface, const Interface& details) {
  const Fd socket = TRY(socket_in(*interface.network, AF_INET, SOCK_DGRAM, "create a socket"));
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  ifreq request{};
  details.name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&channels);
  if (::ioctl(socket.get(), SIOCETHTOOL, &request) < 0) return probe_queues(interface, details);
  const u32 rx = channels.rx_count + channels.combined_count;
  return QueueCounts{.rx = std::clamp(rx, 1U, std::max(details.rx_queues, 1U)),
                     .tx = channels.tx_count + channels.combined_count};
}

Result<Fd> create_xsk(const NetworkNamespace& network, const protocol::XskPlan& plan) {
  Fd socket = TRY(sending_socket_in(network, AF_XDP, "create an AF_XDP socket"));
  if (!plan.memory) return fail(EPROTO, "the dataplane offered no memory");
  // Mapped in one go, it is pinned in half the time.
  const Mapping memory = TRY(
      Mapping::shared(plan.memory->get(), plan.memory_size, PROT_READ | PROT_WRITE, MAP_POPULATE));
  TRY(register_memory(socket.get(), memory));
  TRY(size_rings(socket.get(), plan.rx_ring_size, protocol::kXskTxRingSize));
  return socket;
}

Result<protocol::XskBinding> bind_xsks(const std::vector<SharedFd>& sockets,
                                       const Interface& details, Steering mode) {
  std::vector<u16> choices;
  // Each attempt takes milliseconds, and veth has no zero-copy.
  if (mode == Steering::native && details.kind != "veth") {
    choices.push_back(XDP_ZEROCOPY | kUseMultiBuffer);
    if (details.mtu <= kLargestOneBufferMtu) choices.push_back(XDP_ZEROCOPY);
  }
  choices.insert(choices.end(), {XDP_COPY | kUseMultiBuffer, XDP_COPY});

  // The first queue decides for all.
  for (u32 queue = 0; queue < sockets.size(); ++queue) {
    choices = {TRY(bind_best(sockets[queue]->get(), details.index, queue, choices))};
  }
  const bool zero_copy = (choices[0] & XDP_ZEROCOPY) != 0;
  // Drivers that copy have no queue for a socket to poll.
  bool busy_poll = zero_copy;
  for (const SharedFd& socket : sockets)
    busy_poll = busy_poll && enable_busy_polling(socket->get());
  return protocol::XskBinding{.zero_copy = zero_copy,
                              .busy_poll = busy_poll,
                              .multi_buffer = (choices[0] & kUseMultiBuffer) != 0};
}

void close_soon(SharedFd socket) {
  static std::atomic<size_t> closing_threads = 0;
  if (!socket || closing_threads >= kMaxClosingThreads) return;
  const auto close = [](void* owner) -> void* {
    delete static_cast<SharedFd*>(owner);
    --closing_threads;
    return nullptr;
  };
  // Not std::thread: if there is no thread to be had, the socket just closes here.
  auto* owner = new SharedFd(std::move(socket));
  ++closing_threads;
  if (pthread_t thread{}; ::pthread_create(&thread, nullptr, close, owner) == 0) {
    ::pthread_detach(thread);
  } else {
    close(owner);
  }
}

}  // namespace xb::broker
