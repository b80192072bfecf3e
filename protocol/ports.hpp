#pragma once

#include "base/wire.hpp"
#include "protocol/capture.hpp"
#include "protocol/device_state.hpp"
#include "protocol/port_counters.hpp"

// Requests about the dataplane's ports. Each is answered with Done unless it says otherwise.
namespace xb::protocol {

// It stays with a port through restarts and moves.
using PortId = u32;
// The inode number of a network namespace.
using NetworkId = u32;

// The size of each buffer in the memory of an AF_XDP socket.
constexpr u32 kXskChunkSize = 4096;
constexpr u32 kXskTxRingSize = 1024;
// The largest that a tap takes.
constexpr u32 kPassDeviceMtu = 65521;

// A port's counters live in memory of the broker's, this much for each queue and for one more. So
// they go on from one dataplane to the next.
constexpr u64 kCounterSpace = 512;

struct Link {
  u32 ifindex = 0;
  u32 mtu = 0;
  bool up = false;
  bool operator==(const Link&) const = default;
};

// The way past nftables' egress chains, which a packet socket's frames meet. A frame is sent on the
// pass device, behind an Ethernet header that starts with the ifindex of its target. Nothing tells
// whether that took it, so the dataplane checks by `links`.
struct Bypass {
  SharedFd socket;
  u32 pass_device = 0;
  std::vector<Link> links;
  bool operator==(const Bypass&) const = default;
  XB_WIRE_FIELDS(socket, pass_device, links)
};

// A packet socket inside a namespace for each worker. What it sends leaves by any interface.
// Replaces what the dataplane had for that namespace.
struct OpenNetwork {
  NetworkId network = 0;
  std::vector<SharedFd> wire_sockets;
  Bypass bypass;  // Without a socket unless there are such chains.
  XB_WIRE_FIELDS(network, wire_sockets, bypass)
};

struct CloseNetwork {
  NetworkId network = 0;
};

constexpr u32 kMostClientSockets = 4096;

// An AF_XDP socket of a client's. A frame for it is sent on `entrance`, with its metadata, behind
// an Ethernet header that starts with a label.
struct ClientSocket {
  u32 number = 0;
  NetworkId network = 0;
  u32 ifindex = 0;  // It gets frames only from this queue of this interface.
  u32 queue = 0;
  u32 sender = 0;  // A position among the senders.
  u32 entrance = 0;
};

constexpr u32 socket_label(u32 number, u32 metadata_size) { return number | metadata_size << 16; }

// Replaces all that the dataplane had.
struct SetClientSockets {
  std::vector<SharedFd> senders;
  std::vector<ClientSocket> sockets;
  XB_WIRE_FIELDS(senders, sockets)
};

// An AF_XDP port opens in three steps, because only the broker may pin memory and some kernels map
// rings only before bind: PlanXskPort, MapXskQueue, and after bind ConfigurePort.
// Closes any port of that id. Answered with a XskPlan for each queue.
struct PlanXskPort {
  PortId port = 0;
  u32 queues = 0;
  u32 device_ring = 0;  // The buffers that a queue of the NIC takes, if it may get zero-copy.
  SharedFd counters;
  XB_WIRE_FIELDS(port, queues, device_ring, counters)
};

struct XskPlan {
  SharedFd memory;
  u64 memory_size = 0;
  u32 rx_ring_size = 0;  // Of the fill ring too.
  XB_WIRE_FIELDS(memory, memory_size, rx_ring_size)
};

// All that a queue of an AF_XDP port works with.
struct XskFiles {
  SharedFd socket;
  SharedFd memory;
  SharedFd stack_socket;  // What this sends on the pass device enters the stack on the port.
  XB_WIRE_FIELDS(socket, memory, stack_socket)
};

struct MapXskQueue {
  PortId port = 0;
  u32 queue = 0;
  XskFiles files;
  XB_WIRE_FIELDS(port, queue, files)
};

// Adds a queue of an earlier dataplane to the port, with the frames that wait in its rings. Every
// port's queues must come before the first ConfigurePort.
struct InheritXskQueue {
  PortId port = 0;
  XskFiles files;
  SharedFd counters;
  XB_WIRE_FIELDS(port, files, counters)
};

// Makes a DPDK device a port, with the tap that stands for it. Answered with DpdkDevice.
struct ConnectDpdkPort {
  PortId port = 0;
  u32 device = 0;  // A position in Settings::ports.
  SharedFd tap;
  SharedFd counters;
  XB_WIRE_FIELDS(port, device, tap, counters)
};

// As it was before it followed an interface.
struct DpdkDevice {
  MacAddress address{};
  u32 mtu = 0;
};

// How an AF_XDP socket is bound.
struct XskBinding {
  u32 ifindex = 0;  // The port's, or that of one of its slaves.
  u32 queue = 0;
  bool zero_copy = false;
  bool busy_poll = false;
  bool multi_buffer = false;
  bool operator==(const XskBinding&) const = default;
  XB_WIRE_FIELDS(ifindex, queue, zero_copy, busy_poll, multi_buffer)
};

// A VLAN tag that a veth got beside a frame, which AF_XDP would lose. The steering program puts
// this before such a frame, and one with no tag before a frame that happens to start with the mark.
struct TagPrefix {
  static constexpr u32 kMark = 0x6e'62'78'fe;
  u32 mark = kMark;
  u32 tag = 0;  // As on a wire.
};

struct XskConfig {
  XskBinding binding;
  u32 master = 0;
  u32 device_ring = 0;    // As in PlanXskPort. ENODEV if it has outgrown the socket.
  bool can_send = false;  // If not, XDP_TX goes by the port's interface.
  bool partial_checksums = false;
  bool gro = false;
  bool has_tag_prefixes = false;
  bool operator==(const XskConfig&) const = default;
};

struct PortConfig {
  NetworkId network = 0;
  u32 ifindex = 0;
  u32 master = 0;
  u32 mtu = 0;
  bool up = false;
  bool gro = false;
  // Frames may come from a local sender that left their checksum for a device to finish.
  bool partial_checksums = false;
  u32 program_id = 0;  // Without a program, every frame passes.
  bool program_has_frags = false;
};

// Starts the port or changes it. Answered once no worker runs with the old configuration. ENODEV if
// there is no such port, or its sockets have lost their interface.
struct ConfigurePort {
  PortId port = 0;
  PortConfig config;
  // For an AF_XDP port.
  u32 pass_device = 0;
  std::vector<XskConfig> queues;
  // For a DPDK port. EPIPE if the dataplane ends so that the next can make the change.
  DeviceState device;
  std::vector<MacAddress> further_addresses;  // Of groups, and of the devices above it.
  XB_WIRE_FIELDS(port, config, pass_device, queues, device, further_addresses)
};

// The count of frames that an AF_XDP port's NICs have had no room for, of which no socket learns.
// The port has lost what it has grown by.
struct NoteNicLosses {
  PortId port = 0;
  bool is_first = false;  // For these NICs.
  u64 total = 0;
};

struct ClosePort {
  PortId port = 0;
};

// Closes every other port and network, and ports that were left half open. Answered with a
// KeepPorts that lists the ports that remain.
struct KeepPorts {
  std::vector<PortId> ports;
  std::vector<NetworkId> networks;
  XB_WIRE_FIELDS(ports, networks)
};

// The dataplane holds the first such socket until it ends, and answers with a HoldLifeline that
// names it.
struct HoldLifeline {
  SharedFd socket;
  XB_WIRE_FIELDS(socket)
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
    std::variant<OpenNetwork, CloseNetwork, SetClientSockets, PlanXskPort, MapXskQueue,
                 InheritXskQueue, ConnectDpdkPort, ConfigurePort, ClosePort, KeepPorts,
                 HoldLifeline, NoteNicLosses, ReadCounters, CapturePort>;

}  // namespace xb::protocol
