#pragma once

#include "protocol/supervisor.hpp"

// What passes between the supervisor and the broker.
namespace xb::broker::supervision {

struct Record {
  std::string key;
  Bytes bytes;
  std::vector<SharedFd> fds;
  XB_WIRE_FIELDS(key, bytes, fds)
};

// The supervisor's first message. The vault's records follow, one in each message.
struct Welcome {
  protocol::Settings settings;
  SharedFd control_socket;
  SharedFd bpffs;
  SharedFd dataplanes;
  u64 record_count = 0;
  XB_WIRE_FIELDS(settings, control_socket, bpffs, dataplanes, record_count)
};

struct Forget {
  std::string key;
  XB_WIRE_FIELDS(key)
};

// The only message that is answered, with Done.
struct Flush {};

enum class Phase : u8 {
  serving,     // It has restored its state and answers the control socket.
  forwarding,  // The dataplane has opened its ports too.
  stopped,     // It has restored the interfaces, and everything is to end.
};

using BrokerMessage = std::variant<Record, Forget, Flush, Phase>;

}  // namespace xb::broker::supervision
