#include "dataplane/objects/object_store.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/files.hpp"
#include "dataplane/objects/native_code.hpp"
#include "dataplane/objects/ring_feed.hpp"
#include "protocol/native_object.hpp"
#include "runtime/helpers/timers.hpp"
#include "runtime/maps/kinds.hpp"
#include "runtime/maps/memory.hpp"
#include "runtime/maps/released.hpp"
#include "runtime/run_stats.hpp"

namespace xb::dataplane {

struct ObjectStore::LoadedMap {
  Mapping memory;
  runtime::Map view;
  ino_t inode = 0;
  bool has_half = false;
  std::unique_ptr<RingFeed> feed;
};

struct ObjectStore::LoadedProgram {
  NativeCode code;
  runtime::Function entry = nullptr;
  Shortcuts shortcuts;
  bool reads_own_memory = false;
  std::vector<Callback> callbacks;
  std::vector<std::shared_ptr<LoadedMap>> maps;  // The code holds their addresses.
};

struct ObjectStore::LoadedNetwork {
  runtime::Network view;
  std::vector<std::shared_ptr<LoadedMap>> tables;
};

namespace {

using runtime::kMaxObjects;

// Touching a mapping past the end of its file would kill the process.
Result<struct stat> check_memory(const SharedFd& memory, u64 size) {
  if (memory == nullptr) return fail(EBADF, "a request came without its memory");
  struct stat status {};
  TRY(checked(::fstat(memory->get(), &status), "fstat"));
  if (static_cast<u64>(status.st_size) < size) return fail(EINVAL, "shared memory is too small");
  return status;
}

template <typename Loaded>
std::vector<u32> ids_except(const Loaded& loaded, const std::vector<u32>& kept_ids) {
  const std::set<u32> kept(kept_ids.begin(), kept_ids.end());
  std::vector<u32> others;
  for (const auto& entry : loaded) {
    if (!kept.contains(entry.first)) others.push_back(entry.first);
  }
  return others;
}

}  // namespace

ObjectStore::ObjectStore(runtime::Objects& objects, runtime::Host& host, CpuSlots& slots)
    : objects_(objects), host_(host), slots_(slots), reclaimer_(slots) {
  host.programs = &memory_;
}

ObjectStore::~ObjectStore() = default;

Result<> ObjectStore::handle(const protocol::ObjectRequest& request) {
  return std::visit([this](const auto& alternative) { return apply(alternative); }, request);
}

const runtime::Network* ObjectStore::find_network(u64 network_id) const {
  const Networks& networks = networks_.get();
  const auto found = networks.find(network_id);
  return found != networks.end() ? &found->second->view : nullptr;
}

std::optional<CallbackId> ObjectStore::identify_callback(runtime::Function function) const {
  for (const Callback& callback : callbacks_.get()) {
    if (callback.function == function) return callback.id;
  }
  return std::nullopt;
}

runtime::Function ObjectStore::find_callback(CallbackId id) const {
  for (const Callback& callback : callbacks_.get()) {
    if (callback.id == id) return callback.function;
  }
  return nullptr;
}

Result<std::shared_ptr<ObjectStore::LoadedMap>> ObjectStore::open_map(
    const protocol::LoadMap& request) {
  auto map = std::make_shared<LoadedMap>();
  if (request.half && !request.memory) {
    map->memory = TRY(Mapping::shared(request.half->get(), runtime::memory_size(request.shape)));
    map->view = {request.shape, map->memory.data(), 0, request.id};
    map->has_half = true;
    return map;
  }
  const bool may_be_short = (request.shape.flags & BPF_F_MMAPABLE) != 0;  // Mapping it mends that.
  map->inode =
      TRY(check_memory(request.memory, may_be_short ? 0 : runtime::memory_size(request.shape)))
          .st_ino;
  map->memory = TRY(runtime::map_memory(request.memory->get(), request.shape));
  map->view = {request.shape, map->memory.data(), request.seed, request.id};
  return map;
}

Result<> ObjectStore::apply(const protocol::LoadMap& request) {
  if (const auto known = maps_.find(request.id); known != maps_.end() && request.half)
    return take_on_half(*known->second, request.half);
  std::shared_ptr<LoadedMap> map = TRY(open_map(request));
  if (request.half) TRY(take_on_half(*map, request.half));
  std::shared_ptr<LoadedMap>& loaded = maps_[request.id];
  if (loaded != nullptr && loaded->inode == map->inode) return {};
  if (released_code_reaches_all_maps_) admit_released_code(map->view);
  objects_.maps[request.id % kMaxObjects] = &map->view;
  reclaimer_.retire(std::exchange(loaded, map));
  if (host_.timers != nullptr) host_.timers->on_map_loaded(map->view);
  return {};
}

Result<> ObjectStore::take_on_half(LoadedMap& map, const SharedFd& half) {
  if (map.has_half) return {};
  if (structure_of(map.view.shape) == runtime::Structure::stream) {
    map.feed = TRY(RingFeed::start(half, runtime::Ring(map.view), host_));
  } else {
    const auto paused = pause_programs();
    const ByteSpan memory(map.memory.data(), map.memory.size());
    TRY(runtime::copy_to_kernel_array(memory, half->get()));
    TRY(runtime::remap_to_kernel_array(memory, half->get()));
  }
  map.has_half = true;
  return {};
}

std::vector<std::unique_ptr<CpuSlots::Held>> ObjectStore::pause_programs() {
  std::vector<std::unique_ptr<CpuSlots::Held>> paused;
  paused.reserve(slots_.count());
  for (u32 cpu = 0; cpu < slots_.count(); ++cpu)
    paused.emplace_back(new CpuSlots::Held(slots_.hold(cpu)));
  return paused;
}

Result<> ObjectStore::apply(const protocol::DropMap& request) {
  auto dropped = maps_.extract(request.id);
  if (!dropped) return {};
  // A later map may have taken over the table's entry already.
  const runtime::Map* published = &dropped.mapped()->view;
  objects_.maps[request.id % kMaxObjects].compare_exchange_strong(published, nullptr);
  reclaimer_.retire(std::move(dropped.mapped()));
  return {};
}

Result<std::shared_ptr<ObjectStore::LoadedProgram>> ObjectStore::link_program(
    const protocol::LoadProgram& request) {
  if (request.object == nullptr) return fail(EBADF, "a program came without its code");
  auto program = std::make_shared<LoadedProgram>();
  std::unordered_map<std::string, u64> relocations;
  for (u32 index = 0; index < request.map_ids.size(); ++index) {
    const auto map = maps_.find(request.map_ids[index]);
    if (map == maps_.end()) return fail(ENOENT, "map {} is not loaded", request.map_ids[index]);
    program->maps.push_back(map->second);
    const runtime::Map& view = map->second->view;
    relocations[protocol::map_memory_symbol(index)] = reinterpret_cast<u64>(view.memory);
    relocations[protocol::map_seed_symbol(index)] = view.seed;
    relocations[protocol::map_id_symbol(index)] = view.id;
  }
  for (u32 nth = 0; nth < request.extension_ids.size(); ++nth) {
    // The function's own body runs while its cell is empty, and this one always is.
    static const runtime::Objects::Program no_extension{};
    const u32 id = request.extension_ids[nth];
    const auto& cell = id != 0 ? objects_.programs[id % kMaxObjects] : no_extension;
    relocations[protocol::extension_symbol(nth)] = reinterpret_cast<u64>(&cell.entry);
  }

  const std::string object = TRY(read_all(request.object->get()));
  bool is_released = false;
  program->code = TRY(NativeCode::load(contents_of(object), [&](const std::string& name) {
    program->reads_own_memory |= runtime::reads_own_memory(name);
    is_released = is_released || runtime::marks_released_code(name);
    const auto found = relocations.find(name);
    return found != relocations.end() ? found->second : find_native_function(name);
  }));
  Shortcuts& shortcuts = program->shortcuts;
  shortcuts.program_id = request.id;
  for (const NativeCode::Function& function : program->code.functions()) {
    const auto address = reinterpret_cast<runtime::Function>(function.address);
    if (function.name == protocol::kEntrySymbol) program->entry = address;
    if (function.name == protocol::kScoutSymbol) {
      shortcuts.scout = reinterpret_cast<runtime::ScoutFunction>(function.address);
    }
    if (function.name == protocol::kQuickScoutSymbol) {
      shortcuts.quick_scout = reinterpret_cast<runtime::ScoutFunction>(function.address);
    }
    if (function.name == protocol::kRepeatSymbol) {
      shortcuts.repeat = reinterpret_cast<runtime::RepeatFunction>(function.address);
    }
    if (function.name == protocol::kBurstSymbol) {
      shortcuts.burst = reinterpret_cast<runtime::BurstFunction>(function.address);
    }
    if (const std::optional<u32> index = protocol::callback_index(function.name)) {
      program->callbacks.push_back({{request.id, *index}, address});
    }
  }
  if (program->entry == nullptr) return fail(ENOEXEC, "the compiled object has no entry");
  if (!is_released) return program;
  for (const std::shared_ptr<LoadedMap>& map : program->maps) {
    admit_released_code(map->view);
    if (runtime::holds_maps(map->view.shape)) released_code_reaches_all_maps_ = true;
  }
  if (released_code_reaches_all_maps_) {
    for (const auto& [id, map] : maps_) admit_released_code(map->view);
  }
  return program;
}

void ObjectStore::admit_released_code(const runtime::Map& map) {
  // No program may point at a value while it moves.
  std::vector<std::unique_ptr<CpuSlots::Held>> paused;
  if (runtime::released_code_moves_values(map)) paused = pause_programs();
  runtime::admit_released_code(map);
}

Result<> ObjectStore::apply(const protocol::LoadProgram& request) {
  const std::shared_ptr<LoadedProgram> program = TRY(link_program(request));
  add_callbacks(*program);
  if (request.cookie_program && !cookie_program_) {
    cookie_program_ = request.cookie_program;
    host_.cookie_program = cookie_program_->get();
  }
  if (program->reads_own_memory) {
    std::vector<const runtime::Map*> maps;
    for (const std::shared_ptr<LoadedMap>& map : program->maps) maps.push_back(&map->view);
    memory_.add(program->code.image(), std::move(maps));
  }
  perf_map_.add(request.id, request.name, program->code);
  runtime::Objects::Program& cell = objects_.programs[request.id % kMaxObjects];
  shortcuts_[request.id % kMaxObjects] = &program->shortcuts;
  cell.entry = program->entry;
  cell.id = request.id;
  if (std::shared_ptr<LoadedProgram> old = std::exchange(programs_[request.id], program)) {
    slots_.synchronize();
    remove_callbacks(*old);
    if (old->reads_own_memory) memory_.remove(old->code.image());
    reclaimer_.retire(std::move(old));
  }
  if (host_.timers != nullptr) host_.timers->on_program_loaded();
  return {};
}

Result<> ObjectStore::apply(const protocol::DropProgram& request) {
  auto dropped = programs_.extract(request.id);
  if (!dropped) return {};
  runtime::Objects::Program& cell = objects_.programs[request.id % kMaxObjects];
  if (cell.id == request.id) {
    cell.id = 0;
    cell.entry = nullptr;
    shortcuts_[request.id % kMaxObjects] = nullptr;
  }
  remove_callbacks(*dropped.mapped());
  if (dropped.mapped()->reads_own_memory) {
    slots_.synchronize();  // A run that has begun still finds its memory.
    memory_.remove(dropped.mapped()->code.image());
  }
  perf_map_.remove(request.id);
  reclaimer_.retire(std::move(dropped.mapped()));
  return {};
}

void ObjectStore::add_callbacks(const LoadedProgram& program) {
  if (program.callbacks.empty()) return;
  std::vector<Callback> callbacks = program.callbacks;
  callbacks.insert(callbacks.end(), callbacks_.get().begin(), callbacks_.get().end());
  callbacks_.replace(std::move(callbacks), reclaimer_);
}

void ObjectStore::remove_callbacks(const LoadedProgram& program) {
  if (program.callbacks.empty()) return;
  std::vector<Callback> callbacks = callbacks_.get();
  for (const Callback& removed : program.callbacks) {
    std::erase_if(callbacks,
                  [&](const Callback& each) { return each.function == removed.function; });
  }
  callbacks_.replace(std::move(callbacks), reclaimer_);
}

Result<> ObjectStore::apply(const protocol::KeepOnly& request) {
  for (const u32 id : ids_except(programs_, request.program_ids)) {
    TRY(apply(protocol::DropProgram{id}));
  }
  for (const u32 id : ids_except(maps_, request.map_ids)) TRY(apply(protocol::DropMap{id}));
  return {};
}

Result<> ObjectStore::apply(const protocol::LoadNetwork& request) {
  if (request.tables.size() > runtime::Network::kMaxTables) {
    return fail(EINVAL, "a network has too many tables");
  }
  auto network = std::make_shared<LoadedNetwork>();
  for (size_t index = 0; index < request.tables.size(); ++index) {
    network->tables.push_back(TRY(open_map(request.tables[index])));
    network->view.tables[index] = network->tables.back()->view;
  }
  Networks networks = networks_.get();
  networks.erase(request.network_id);
  if (!request.tables.empty()) networks[request.network_id] = std::move(network);
  networks_.replace(std::move(networks), reclaimer_);
  return {};
}

Result<> ObjectStore::apply(const protocol::LoadStreams& request) {
  if (request.doorbell == nullptr) return fail(EBADF, "the streams came without their doorbell");
  std::shared_ptr<LoadedMap> trace = TRY(open_map(request.trace));
  host_.doorbell = request.doorbell->get();
  host_.trace = &trace->view;
  reclaimer_.retire(std::exchange(doorbell_, request.doorbell));
  reclaimer_.retire(std::exchange(trace_, std::move(trace)));
  return {};
}

Result<> ObjectStore::apply(const protocol::LoadRunStats& request) {
  TRY(check_memory(request.memory, sizeof(runtime::RunStats)));
  auto memory = std::make_shared<Mapping>(
      TRY(Mapping::shared(request.memory->get(), sizeof(runtime::RunStats))));
  host_.run_stats = memory->as<runtime::RunStats>();
  reclaimer_.retire(std::exchange(run_stats_, std::move(memory)));
  return {};
}

Result<> ObjectStore::apply(const protocol::Synchronize& /*request*/) {
  slots_.synchronize();
  return {};
}

}  // namespace xb::dataplane
