#pragma once

#include <atomic>
#include <string>
#include "base/types.hpp"

namespace xb::state {

// What outlives every process lies in a tmpfs of its own in the broker's directory. docs/state.md
// describes it. Later builds read it, so every change here needs a new kVersion.
constexpr u32 kVersion = 1;

struct Paths {
  explicit Paths(const std::string& broker_directory) : root(broker_directory + "/state") {}

  std::string root;
  std::string version = root + "/version";
  std::string records = root + "/records.db";  // The broker's.
  std::string pins = root + "/bpffs.db";
  std::string memory = root + "/memory";  // Files that records name.
  std::string kernel = root + "/kernel";  // A bpffs, with the kernel's objects that records name.
  std::string roster = root + "/roster";
};

// The processes that may hold a lock in a map, by the names that the supervisor gave them. A pid
// would not do: a lock outlives its holder, and a new container has the same pids again.
struct Roster {
  enum Seat : u8 { broker, dataplane, previous_dataplane, kSeats };

  u32 last_name;
  std::atomic<u32> names[kSeats];  // 0 for none.
};

}  // namespace xb::state
