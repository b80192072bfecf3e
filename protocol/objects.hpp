#pragma once

#include "base/wire.hpp"
#include "runtime/maps/map.hpp"

// Requests that load and drop the dataplane's objects. Each is answered with Done and may be
// repeated. A drop is answered at once and frees its object after a grace period.
namespace xb::protocol {

struct LoadMap {
  u32 id = 0;
  runtime::MapShape shape;
  u64 seed = 0;
  SharedFd memory;
  // The kernel's map that is an array's memory, in place of the above, or that feeds a ring buffer.
  // A map that is loaded already takes it on, and keeps its contents.
  SharedFd half;
  XB_WIRE_FIELDS(id, shape, seed, memory, half)
};

struct DropMap {
  u32 id = 0;
};

// If the id is loaded already, the new code replaces the old atomically, and the answer comes
// once the old code has stopped running.
struct LoadProgram {
  u32 id = 0;
  std::string name;
  SharedFd object;                 // What the jit made of a CompileJob.
  std::vector<u32> map_ids;        // One for each of the job's maps.
  std::vector<u32> extension_ids;  // One for each of the job's replaced functions; 0 for none.
  SharedFd cookie_program;         // For runtime::Host, if this program needs it.
  XB_WIRE_FIELDS(id, name, object, map_ids, extension_ids, cookie_program)
};

struct DropProgram {
  u32 id = 0;
};

// Drops every other map and program: a new broker cannot know what its predecessor left.
struct KeepOnly {
  std::vector<u32> map_ids;
  std::vector<u32> program_ids;
  XB_WIRE_FIELDS(map_ids, program_ids)
};

// Sets or replaces the tables of a runtime::Network. No tables drops it.
struct LoadNetwork {
  u64 network_id = 0;
  std::vector<LoadMap> tables;
  XB_WIRE_FIELDS(network_id, tables)
};

// Fills in runtime::Host.
struct LoadStreams {
  SharedFd doorbell;
  LoadMap trace;
  XB_WIRE_FIELDS(doorbell, trace)
};

// Sets runtime::Host::run_stats.
struct LoadRunStats {
  SharedFd memory;
  XB_WIRE_FIELDS(memory)
};

// Answered once every program that was running has ended.
struct Synchronize {};

using ObjectRequest = std::variant<LoadMap, DropMap, LoadProgram, DropProgram, KeepOnly,
                                   LoadNetwork, LoadStreams, LoadRunStats, Synchronize>;

}  // namespace xb::protocol
