#pragma once

#include "base/wire.hpp"

namespace xb::protocol {

// What the supervisor's children tell it. It answers none. Only the first two may come from the
// dataplane.

// The last words of one that cannot go on. The supervisor logs them, unless it just has.
struct Failed {
  Error error;
  XB_WIRE_FIELDS(error)
};

// A thread waits for a lock in a map.
struct Blocked {
  u32 holder = 0;  // Its name on the roster.
  u32 waited_ms = 0;
};

// The broker's names for held fds start so.
constexpr std::string_view kBrokersFdPrefix = "r";

// See FdHolder. A null fd releases the name.
struct HeldFd {
  std::string name;
  SharedFd fd;
  XB_WIRE_FIELDS(name, fd)
};

enum class Phase : u8 {
  loaded,   // The dataplane has all maps and code, and the previous one is told to end.
  serving,  // The broker has restored its state and answers the control socket.

  stopping,  // `stop` was asked for.
};

// This dataplane has all that it needs, and its ports are open.
struct Forwarding {
  pid_t dataplane = 0;
};

// The supervisor is to answer `restart` on this connection.
struct RestartAsked {
  SharedFd connection;
  XB_WIRE_FIELDS(connection)
};

using Report = std::variant<Failed, Blocked, HeldFd, Phase, Forwarding, RestartAsked>;

}  // namespace xb::protocol
