#pragma once

#include "protocol/supervisor.hpp"

// What passes between the supervisor and the broker.
namespace xb::supervision {

// A piece of the broker's state, which the supervisor holds without reading it.
struct Record {
  std::string key;
  u32 version = 0;
  Bytes bytes;
  std::vector<SharedFd> fds;
  XB_WIRE_FIELDS(key, version, bytes, fds)
};

// The supervisor's first message. The records follow, one in each message.
struct Welcome {
  protocol::Settings settings;
  SharedFd control_socket;
  SharedFd oci_socket;
  SharedFd metrics_socket;  // May be null.
  SharedFd bpffs;
  SharedFd dataplanes;  // Carries a PeerStarted for the current dataplane and each new one.
  u64 record_count = 0;
  XB_WIRE_FIELDS(settings, control_socket, oci_socket, metrics_socket, bpffs, dataplanes,
                 record_count)
};

struct Forget {
  std::string key;
  XB_WIRE_FIELDS(key)
};

enum class Phase : u8 {
  serving,     // It has restored its state and answers the control socket.
  forwarding,  // The dataplane has opened its ports too.
  stopped,     // It has restored the interfaces, and everything is to end.
};

using BrokerMessage = std::variant<Record, Forget, Phase>;

}  // namespace xb::supervision
