#pragma once

#include "protocol/supervisor.hpp"

// What the supervisor tells the broker alone.
namespace xb::supervision {

// The first message after the Enrolment. HeldFd lists follow, the last one empty.
struct Welcome {
  protocol::Settings settings;
  SharedFd control_socket;
  SharedFd oci_socket;
  SharedFd service_socket;
  SharedFd metrics_socket;  // May be null.
  SharedFd bpffs;
  SharedFd announcements;
  SharedFd compiler;  // The executable. Null if there is none.
  // Null, or the channel to a dataplane of any build that still forwards. Shut it down for writing,
  // and it hangs up once it has sent its last frame.
  SharedFd previous_dataplane;
  XB_WIRE_FIELDS(settings, control_socket, oci_socket, service_socket, metrics_socket, bpffs,
                 announcements, compiler, previous_dataplane)
};

// Why no dataplane can start.
struct DataplaneTrouble {
  std::string why;
  XB_WIRE_FIELDS(why)
};

// The broker is to finish its calls and exit.
struct End {
  bool detaches = false;
  bool successor_follows = false;  // At once, so that ports need not fail open.
};

// What comes on that channel.
using Announcement = std::variant<protocol::PeerStarted, DataplaneTrouble, End>;

// The first message to the process that winds up after the last broker, with HeldFd lists after it
// too. It answers with a WoundUp.
struct WindUp {
  enum class Detach : u8 { never, if_empty, always };
  std::string directory;
  Detach detach = Detach::never;
  XB_WIRE_FIELDS(directory, detach)
};

struct WoundUp {
  bool has_detached = false;
  bool stays_for_clients = false;
};

}  // namespace xb::supervision
