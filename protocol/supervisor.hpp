#pragma once

#include <sys/types.h>

#include "base/wire.hpp"

// What the supervisor tells the processes that it starts.
namespace xb::protocol {

// Each finds its channel to the supervisor at this fd, and exits when that closes.
constexpr int kSupervisorFd = 3;

// All that `serve` takes. It is the first message on the dataplane's channel.
struct Settings {
  std::string directory;
  std::vector<u32> cpus;  // One pinned worker on each; none means one worker, unpinned.
  XB_WIRE_FIELDS(directory, cpus)
};

// Sent to the broker and to the dataplane whenever either has started: a new channel between them.
struct PeerStarted {
  pid_t pid = 0;
  SharedFd channel;
  XB_WIRE_FIELDS(pid, channel)
};

}  // namespace xb::protocol
