#pragma once

#include <atomic>

#include "runtime/control_flow/guard.hpp"
#include "runtime/hint.hpp"
#include "runtime/inline.hpp"
#include "runtime/maps/map.hpp"
#include "runtime/own_memory.hpp"

namespace xb::runtime {

struct Execution;

// Every compiled function has this type: programs, subprograms and callbacks. The arguments are
// r1 to r5, so a program gets its context as the first of them.
using Function = u64 (*)(Execution*, u64, u64, u64, u64, u64);

// Live objects of one kind have ids that differ modulo this, so an id indexes a table.
constexpr u32 kMaxObjects = 1U << 16;

// What the dataplane has loaded. Maps of maps and program arrays hold ids, which resolve here.
// An entry stays valid while its reader holds a CPU slot. Each acquire pairs with the store by
// which the dataplane's object store publishes the entry.
struct Objects {
  struct Program {
    std::atomic<u32> id;
    std::atomic<Function> entry;
  };
  std::atomic<const Map*> maps[kMaxObjects];
  Program programs[kMaxObjects];

  [[nodiscard]] XB_INLINE const Map* find_map(u32 id) const {
    const Map* map = maps[id % kMaxObjects].load(std::memory_order_acquire);
    return map != nullptr && map->id == id ? map : nullptr;
  }

  [[nodiscard]] XB_INLINE Function find_program(u32 id) const {
    const Program& program = programs[id % kMaxObjects];
    if (program.id.load(std::memory_order_acquire) != id) return nullptr;
    return program.entry.load(std::memory_order_acquire);
  }
};

// Where the last successful redirect helper sent the frame.
struct Redirect {
  enum class Kind : u32 { none, interface, map_entry, broadcast };
  Kind kind = Kind::none;
  u32 target = 0;      // An ifindex, or the CPU of a cpumap's entry.
  u32 program_id = 0;  // The entry's own program, or 0.
  u32 flags = 0;
  u32 network = 0;  // The namespace of a devmap's entry; 0 is that of the ingress interface.
  const Map* map = nullptr;
};

class Timers;
struct RunStats;

// What helpers need from the process that runs them.
struct Host {
  // An eventfd that tells the broker that a ring buffer or perf buffer has new records.
  std::atomic<int> doorbell = -1;
  // The ring buffer behind trace_printk.
  std::atomic<const Map*> trace = nullptr;
  std::atomic<RunStats*> run_stats = nullptr;
  Timers* timers = nullptr;
  const ProgramMemory* programs = nullptr;
  std::atomic<int> cookie_program = -1;  // See CookieQuestion.
};

// The state of one CPU slot. Every compiled function and helper gets it as its first argument.
struct Execution {
  u32 cpu = 0;
  u32 tail_calls = 0;  // Whoever starts a program zeroes it.
  Redirect redirect;
  u64 random_state = 0;
  const Objects* objects = nullptr;
  Host* host = nullptr;
  Guard guard;
  u64 frame_index = 0;  // In its burst.
  const Hints* hints = &kNoHints;
  Surroundings surroundings;
};

}  // namespace xb::runtime
