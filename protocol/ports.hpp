#pragma once

#include "base/wire.hpp"
#include "protocol/capture.hpp"
#include "protocol/port_counters.hpp"

// Requests about the dataplane's ports. Each is answered with Done unless it says otherwise.
namespace xb::protocol {

// A DPDK port's id is its position in Settings::ports. The broker numbers the others after those.
using PortId = u32;
// The inode number of a network namespace.
using NetworkId = u32;

// The size of each buffer in the memory of an AF_XDP socket.
constexpr u32 kXskChunkSize = 4096;
constexpr u32 kXskTxRingSize = 1024;

// Packet sockets inside a namespace, one of each kind for each worker.
struct OpenNetwork {
  NetworkId network = 0;
  std::vector<SharedFd> wire_sockets;   // What these send leaves by any interface.
  std::vector<SharedFd> stack_sockets;  // What these send enters the stack, on a steered interface.
  XB_WIRE_FIELDS(network, wire_sockets, stack_sockets)
};

struct CloseNetwork {
  NetworkId network = 0;
};

// An AF_XDP port opens in three steps, because only the broker may pin memory and some kernels map
// rings only before bind: PlanXskPort, MapXskPort, and after bind ConfigurePort.
// Closes any port of that id. Answered with a XskPlan for each queue.
struct PlanXskPort {
  PortId port = 0;
  u32 queues = 0;
};

struct XskPlan {
  SharedFd memory;
  u64 memory_size = 0;
  u32 rx_ring_size = 0;  // Of the fill ring too.
  XB_WIRE_FIELDS(memory, memory_size, rx_ring_size)
};

struct MapXskPort {
  PortId port = 0;
  std::vector<SharedFd> sockets;
  XB_WIRE_FIELDS(port, sockets)
};

// Gives a DPDK port the tap device that stands for it. Answered with DpdkDevice.
struct ConnectDpdkPort {
  PortId port = 0;
  SharedFd tap;
  XB_WIRE_FIELDS(port, tap)
};

struct DpdkDevice {
  std::array<u8, 6> address{};
  u32 mtu = 0;
};

// How the sockets of an AF_XDP port are bound.
struct XskBinding {
  bool zero_copy = false;
  bool busy_poll = false;
  bool multi_buffer = false;
  u32 tx_queues = 0;  // Sockets on later queues cannot send.
  XB_WIRE_FIELDS(zero_copy, busy_poll, multi_buffer, tx_queues)
};

struct PortConfig {
  NetworkId network = 0;
  u32 ifindex = 0;
  u32 mtu = 0;
  bool up = false;
  bool promiscuous = false;
  std::array<u8, 6> address{};
  // Frames may come from a local sender that left their checksum for a device to finish.
  bool partial_checksums = false;
  u32 program_id = 0;  // Without a program, every frame passes.
  bool program_has_frags = false;
  XskBinding binding;
};

// Starts the port or changes it. Answered once no worker runs with the old configuration.
struct ConfigurePort {
  PortId port = 0;
  PortConfig config;
};

struct ClosePort {
  PortId port = 0;
};

// Closes every other AF_XDP port and network, and ports that were left half open. Answered with a
// KeepPorts that lists what remains.
struct KeepPorts {
  std::vector<PortId> ports;
  std::vector<NetworkId> networks;
  XB_WIRE_FIELDS(ports, networks)
};

// Answered with PortCounters.
struct ReadCounters {
  PortId port = 0;
};

struct PortCounters {
  std::vector<QueueCounters> queues;
  // DPDK only: what the kernel sent through the port, with the verdict "tx".
  QueueCounters from_stack;
  XB_WIRE_FIELDS(queues, from_stack)
};

using PortRequest =
    std::variant<OpenNetwork, CloseNetwork, PlanXskPort, MapXskPort, ConnectDpdkPort, ConfigurePort,
                 ClosePort, KeepPorts, ReadCounters, CapturePort>;

}  // namespace xb::protocol
