#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "dataplane/frames/burst.hpp"
#include "dataplane/workers/scouting.hpp"
#include "protocol/ports.hpp"

// What a worker sees of ports. It calls each kind of port once for a burst, never for a packet.
namespace xb::dataplane {

using protocol::DropCause;
using protocol::QueueCounters;

// Where frames come from. One worker uses it.
class alignas(64) RxQueue {
 public:
  // How a worker that goes to sleep learns that there is more to do.
  struct Wakeup {
    int fd = -1;  // Readable when frames arrive.
    bool needs_timer = false;
  };

  virtual ~RxQueue() = default;

  // Adds what has arrived to an empty burst.
  virtual void receive(Burst& burst) = 0;
  // Takes back the buffers that no outlet took.
  virtual void release(Burst& burst, FrameSet spent) = 0;
  virtual Wakeup prepare_to_sleep() = 0;

  QueueCounters counters;
  Scouting scouting;
};

// Where frames go. One worker uses it: it collects parcels during a burst and then sends them.
class alignas(64) Outlet {
 public:
  struct Parcel {
    Packet* packet;
    u32 ifindex;  // For an outlet that serves a whole namespace.
  };

  virtual ~Outlet() = default;

  // Sends in order, and counts what is lost. The packets' buffers are not used afterwards, unless
  // the packet is marked as taken.
  virtual void send(std::span<const Parcel> batch, QueueCounters& counters) = 0;
  // The fast way, for frames without fragments: takes them all in the buffers that they came in,
  // or else does nothing and returns false.
  virtual bool take(Burst& /*burst*/, FrameSet /*frames*/, QueueCounters& /*counters*/) {
    return false;
  }

 private:
  friend class Dispatch;
  std::array<Parcel, kBurstSize> waiting_{};
  u32 waiting_count_ = 0;
  bool listed_ = false;
};

// A queue, and what happens to its frames.
struct Inlet {
  RxQueue* queue = nullptr;
  u32 queue_index = 0;
  protocol::PortConfig config;
  xdp_action verdict_without_program = XDP_PASS;
  Outlet* wire = nullptr;                    // For XDP_TX.
  Outlet* stack = nullptr;                   // For XDP_PASS.
  protocol::CaptureRing* capture = nullptr;  // One for each CPU, while the port is captured.
};

// The way to a redirect's target.
struct Egress {
  Outlet* outlet = nullptr;
  u32 max_frame_size = kMaxFrameSize;
  bool up = true;
};

// The way to a client's AF_XDP socket, from the one queue that it is bound to.
struct SocketWay {
  const RxQueue* queue = nullptr;
  Outlet* outlet = nullptr;
};

// One worker's queues and outlets. The control thread replaces it as a whole.
struct Wiring {
  static u64 key(protocol::NetworkId network, u32 ifindex) {
    return runtime::device_key(network, ifindex);
  }

  std::vector<Inlet> inlets;
  // By key. The entry for ifindex 0 serves all other interfaces of its namespace.
  std::unordered_map<u64, Egress> egresses;
  std::unordered_map<u32, SocketWay> sockets;        // By number.
  std::vector<std::shared_ptr<Outlet>> own_outlets;  // Those that only this wiring has.
};

}  // namespace xb::dataplane
