#include "broker/ports/sockets.hpp"

#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/if_xdp.h>
#include <pthread.h>
#include <sys/socket.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/linux_bpf.hpp"
#include "base/shared_memory.hpp"
#include "broker/network/ethtool.hpp"

namespace xb::broker {
namespace {

using namespace std::chrono_literals;

constexpr u16 kUseMultiBuffer = 1U << 4;  // XDP_USE_SG, from Linux 6.6.
constexpr int kSendBufferSize = 8 << 20;
constexpr int kBusyPollMicroseconds = 20;
constexpr int kBusyPollBudget = 64;
// The kernel frees a queue some time after its last socket has closed.
constexpr auto kQueueReleaseTimeout = 2s;
constexpr u64 kHugePage = 2 << 20;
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

bool enable_busy_polling(int socket) {
  return set_option(socket, SOL_SOCKET, SO_PREFER_BUSY_POLL, 1, "busy poll") &&
         set_option(socket, SOL_SOCKET, SO_BUSY_POLL, kBusyPollMicroseconds, "busy poll") &&
         set_option(socket, SOL_SOCKET, SO_BUSY_POLL_BUDGET, kBusyPollBudget, "busy poll");
}

// Asking a driver for zero-copy that has none binds nothing, and the errno tells about the queue.
Result<Fd> create_probe(const NetworkNamespace& network) {
  Fd socket = TRY(socket_in(network, AF_XDP, SOCK_RAW, "create an AF_XDP socket"));
  TRY(register_memory(socket.get(), TRY(Mapping::anonymous(protocol::kXskChunkSize))));
  TRY(size_rings(socket.get(), 1, 1));
  return socket;
}

// For a driver that does not say. Such a driver has no zero-copy either.
Result<QueueCounts> probe_queues(const NetworkNamespace& network, const Interface& details) {
  if (details.rx_queues <= 1) return QueueCounts();
  const Fd socket = TRY(create_probe(network));
  u32 count = 1;
  while (count < details.rx_queues &&
         try_bind(socket.get(), details.index, count, XDP_ZEROCOPY) != EINVAL) {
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

Result<QueueCounts> count_queues(const NetworkNamespace& network, const Interface& details) {
  ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
  if (!TRY(Ethtool::open(network, details)).ask(&channels)) return probe_queues(network, details);
  const u32 rx = channels.rx_count + channels.combined_count;
  return QueueCounts{.rx = std::clamp(rx, 1U, std::max(details.rx_queues, 1U)),
                     .tx = channels.tx_count + channels.combined_count};
}

Result<bool> has_bound_queue(const NetworkNamespace& network, const Interface& details) {
  const Fd socket = TRY(create_probe(network));
  for (u32 queue = 0; queue < std::max(details.rx_queues, 1U); ++queue) {
    if (try_bind(socket.get(), details.index, queue, XDP_ZEROCOPY) == EBUSY) return true;
  }
  return false;
}

Result<Fd> create_xsk(const NetworkNamespace& network, const protocol::XskPlan& plan) {
  Fd socket = TRY(sending_socket_in(network, AF_XDP, "create an AF_XDP socket"));
  if (!plan.memory) return fail(EPROTO, "the dataplane offered no memory");
  // Mapped in one go, and so that huge pages stay whole, it is pinned in a fraction of the time.
  Mapping memory = TRY(Mapping::anonymous(plan.memory_size + kHugePage, PROT_NONE));
  const u64 start = reinterpret_cast<u64>(memory.data());
  memory.shrink_to({memory.data() + (round_up(start, kHugePage) - start), plan.memory_size});
  if (::mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED | MAP_POPULATE, plan.memory->get(), 0) == MAP_FAILED) {
    return fail_errno("map the memory for frames");
  }
  TRY(register_memory(socket.get(), memory));
  TRY(size_rings(socket.get(), plan.rx_ring_size, protocol::kXskTxRingSize));
  return socket;
}

XskBinder::XskBinder(const Interface& details, Steering mode) : ifindex_(details.index) {
  // Each attempt takes milliseconds, so none is made that must fail.
  if (mode == Steering::generic) {
    why_copying_ = "generic mode has no zero-copy";
  } else if (details.kind == "veth") {
    why_copying_ = "veth has no zero-copy";
  } else {
    choices_.push_back(XDP_ZEROCOPY | kUseMultiBuffer);
    if (details.mtu <= kLargestOneBufferMtu) choices_.push_back(XDP_ZEROCOPY);
  }
  choices_.insert(choices_.end(), {XDP_COPY | kUseMultiBuffer, XDP_COPY});
}

Result<protocol::XskBinding> XskBinder::bind(int socket, u32 queue) {
  for (;; choices_.erase(choices_.begin())) {
    const bool zero_copy = (choices_[0] & XDP_ZEROCOPY) != 0;
    const Result<> bound = bind_when_free(socket, ifindex_, queue, choices_[0]);
    if (bound) {
      if (zero_copy) why_copying_.clear();
      // Drivers that copy have no queue for a socket to poll.
      return protocol::XskBinding{.ifindex = ifindex_,
                                  .queue = queue,
                                  .zero_copy = zero_copy,
                                  .busy_poll = zero_copy && enable_busy_polling(socket),
                                  .multi_buffer = (choices_[0] & kUseMultiBuffer) != 0};
    }
    const int error = bound.error().code;
    if (error == EBUSY || choices_.size() == 1) return fail(bound.error());
    if (!zero_copy) continue;
    const bool only_for_large_frames = choices_.size() == 3 && (choices_[0] & kUseMultiBuffer) != 0;
    why_copying_ = error != EOPNOTSUPP     ? "the driver refuses zero-copy: " + Error{error}.text()
                   : only_for_large_frames ? "the driver has no zero-copy, or none at this MTU"
                                           : "the driver has no zero-copy";
  }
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
