#pragma once

#include <map>

#include "base/shared_memory.hpp"
#include "dataplane/cpu_slots.hpp"
#include "dataplane/objects/perf_map.hpp"
#include "dataplane/objects/program_memory.hpp"
#include "dataplane/objects/reclaimer.hpp"
#include "protocol/objects.hpp"
#include "runtime/burst.hpp"
#include "runtime/xdp_frame.hpp"

namespace xb::dataplane {

// Names a callback in a way that outlasts recompiling and restarts.
struct CallbackId {
  u32 program_id = 0;
  u32 index = 0;  // The number of the function in its program.

  bool operator==(const CallbackId&) const = default;
};

// What the compiler may have added to a program to speed up bursts.
struct Shortcuts {
  u32 program_id = 0;
  runtime::BurstFunction burst = runtime::xb_run_burst;
  runtime::RepeatFunction repeat = nullptr;
  runtime::ScoutFunction scout = nullptr;
  runtime::ScoutFunction quick_scout = nullptr;
};

// Owns the loaded maps, code and network mirrors, and publishes them in runtime::Objects.
class ObjectStore {
 public:
  ObjectStore(runtime::Objects& objects, runtime::Host& host, CpuSlots& slots);
  ~ObjectStore();

  // For the control thread only.
  Result<> handle(const protocol::ObjectRequest& request);

  // For the holder of a CPU slot; cheap enough for once a burst. Null if it is not mirrored.
  [[nodiscard]] const runtime::Network* find_network(u64 network_id) const;
  // For the holder of a CPU slot. None if the program is not loaded.
  [[nodiscard]] Shortcuts find_shortcuts(u32 program_id) const {
    const Shortcuts* found = shortcuts_[program_id % runtime::kMaxObjects];
    return found != nullptr && found->program_id == program_id ? *found : Shortcuts{};
  }
  // For the holder of a CPU slot. Empty or null once the program is gone.
  [[nodiscard]] std::optional<CallbackId> identify_callback(runtime::Function function) const;
  [[nodiscard]] runtime::Function find_callback(CallbackId id) const;

 private:
  struct LoadedMap;
  struct LoadedProgram;
  struct LoadedNetwork;
  struct Callback {
    CallbackId id;
    runtime::Function function;
  };
  using Networks = std::map<u64, std::shared_ptr<const LoadedNetwork>>;

  Result<> apply(const protocol::LoadMap& request);
  Result<> apply(const protocol::DropMap& request);
  Result<> apply(const protocol::LoadProgram& request);
  Result<> apply(const protocol::DropProgram& request);
  Result<> apply(const protocol::KeepOnly& request);
  Result<> apply(const protocol::LoadNetwork& request);
  Result<> apply(const protocol::LoadStreams& request);
  Result<> apply(const protocol::LoadRunStats& request);
  Result<> apply(const protocol::Synchronize& request);

  static Result<std::shared_ptr<LoadedMap>> open_map(const protocol::LoadMap& request);
  Result<std::shared_ptr<LoadedProgram>> link_program(const protocol::LoadProgram& request);
  Result<> take_on_half(LoadedMap& map, const SharedFd& half);
  [[nodiscard]] std::vector<std::unique_ptr<CpuSlots::Held>> pause_programs();
  void admit_released_code(const runtime::Map& map);
  void add_callbacks(const LoadedProgram& program);
  void remove_callbacks(const LoadedProgram& program);

  runtime::Objects& objects_;
  runtime::Host& host_;
  CpuSlots& slots_;
  Reclaimer reclaimer_;
  LoadedMemory memory_{objects_, reclaimer_};
  PerfMap perf_map_;
  std::map<u32, std::shared_ptr<LoadedMap>> maps_;
  std::map<u32, std::shared_ptr<LoadedProgram>> programs_;
  std::vector<std::atomic<const Shortcuts*>> shortcuts_{runtime::kMaxObjects};
  Published<Networks> networks_;
  Published<std::vector<Callback>> callbacks_;  // The newest code comes first.
  bool released_code_reaches_all_maps_ = false;
  SharedFd doorbell_;
  SharedFd cookie_program_;
  std::shared_ptr<LoadedMap> trace_;
  std::shared_ptr<Mapping> run_stats_;
};

}  // namespace xb::dataplane
