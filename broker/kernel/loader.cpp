#include "broker/kernel/loader.hpp"

#include <bpf/bpf.h>

#include "broker/client/credentials.hpp"
#include "broker/objects/kernel_objects.hpp"
#include "broker/verify/kernel_verifier.hpp"
#include "broker/verify/twins.hpp"

namespace xb::broker {
namespace {

// The kernel's ids count up, so only a nearly full registry refuses many in a row.
constexpr int kMostIdsTried = 16;
constexpr std::string_view kOwnPrefix = "xb_";

template <typename Info>
std::optional<Info> info_of(ObjectKey key) {
  const Result<Fd> file = open_kernel_object(key);
  Info info{};
  u32 size = sizeof(info);
  if (!file || ::bpf_obj_get_info_by_fd(file->get(), &info, &size) != 0) return std::nullopt;
  return info;
}

template <typename Info>
bool has_own_name(ObjectKey key) {
  const std::optional<Info> info = info_of<Info>(key);
  return info && std::string_view(info->name).starts_with(kOwnPrefix);
}

void prepare_for_one_memory(MapDescription& description, const MapType& type) {
  if (can_have_one_memory(type, description.shape)) description.shape.flags |= BPF_F_MMAPABLE;
}

}  // namespace

Result<> KernelLoader::restore() {
  for (const auto& map : registry_.all<Map>()) {
    if (map->has_half()) made_.emplace(Map::kKind, map->half().id);
  }
  return vault_.restore<ProgramRecord>([&](const ProgramRecord& record) -> Result<> {
    const auto program = registry_.find<Program>(record.id);
    if (!program) return fail(ESTALE);
    made_.insert(program->key());
    programs_[record.id] = {record, record.has_started ? program : nullptr};
    return {};
  });
}

Result<u32> KernelLoader::note_made(const Fd& file) {
  const ObjectKey key = TRY(identify_kernel_object(file));
  const std::lock_guard lock(mutex_);
  if (made_.size() >= made_limit_) {
    std::erase_if(made_, [](ObjectKey old) { return !kernel_has(old); });
    made_limit_ = 2 * made_.size() + 64;
  }
  made_.insert(key);
  return key.second;
}

Result<> KernelLoader::adopt_new(const std::function<Result<Fd>()>& make, const Adopt& adopt) {
  for (int tried = 0; tried < kMostIdsTried; ++tried) {
    const SharedFd file = share(TRY(make()));
    const u32 id = TRY(note_made(*file));
    if (id >= kFirstOwnId) return fail(ENOSPC, "the kernel's ids have reached the broker's");
    Result<> adopted = adopt(id, file);
    if (adopted || adopted.error().code != EEXIST) return adopted;
  }
  return fail(ENOSPC, "the broker holds too many objects");
}

Result<SharedFd> KernelLoader::copy_of(const BtfBlob& blob) {
  std::unique_lock lock(mutex_);
  if (const auto known = btf_copies_.find(blob); known != btf_copies_.end()) return known->second;
  lock.unlock();
  const SharedFd copy = share(
      TRY(owned(::bpf_btf_load(blob->data(), blob->size(), nullptr), "load BTF into the kernel")));
  TRY(note_made(*copy));
  lock.lock();
  return btf_copies_.try_emplace(blob, copy).first->second;
}

Result<Fd> KernelLoader::create_exact(const MapDescription& description, u64 capabilities) {
  Twins twins(Twins::Size::exact);
  for (const MapDescription* map : {&description, description.inner.get()}) {
    if (map != nullptr && map->btf) twins.use(map->btf, TRY(copy_of(map->btf))->get());
  }
  const Impersonation client(capabilities);
  return duplicate(static_cast<int>(TRY(twins.map(description))));
}

Result<> KernelLoader::create_map(const MapDescription& description, u64 capabilities,
                                  const Adopt& adopt) {
  return adopt_new([&] { return create_exact(description, capabilities); }, adopt);
}

Result<> KernelLoader::provide_half(Map& map, u64 capabilities) {
  if (map.has_half()) return {};
  SharedFd file;
  if (map.type().holds_perf_events()) {
    file = TRY(perf_arrays_.events_of(map));
  } else {
    MapDescription description = map.describe();
    description.constant_contents = nullptr;  // Sharing fills it.
    prepare_for_one_memory(description, map.type());
    if (description.inner) {
      MapDescription inner = *description.inner;
      prepare_for_one_memory(inner, *map.inner_type());
      description.inner = std::make_shared<const MapDescription>(std::move(inner));
    }
    file = share(TRY(create_exact(description, capabilities)));
  }
  const u32 id = TRY(note_made(*file));
  return map.set_half({.file = file, .id = id});
}

Result<> KernelLoader::load_program(const ProgramDescription& description,
                                    std::span<const std::shared_ptr<Map>> maps, u64 capabilities,
                                    const std::function<Result<>(u32 id)>& adopt) {
  std::vector<Fd> halves;
  std::vector<u32> numbers;
  for (const auto& map : maps) {
    halves.push_back(TRY(open_kernel_object({Map::kKind, map->half().id})));
    numbers.push_back(halves.back().get());
  }
  const SharedFd btf = description.btf ? TRY(copy_of(description.btf)) : nullptr;
  return adopt_new(
      [&] { return load_into_kernel(description, numbers, btf ? btf->get() : 0, capabilities); },
      [&](u32 id, const SharedFd& file) -> Result<> {
        TRY(adopt(id));
        const std::lock_guard lock(mutex_);
        return change(programs_[id], {id, file});
      });
}

Result<> KernelLoader::change(Loaded& loaded, ProgramRecord changed) {
  TRY(vault_.keep(changed));
  loaded.record = std::move(changed);
  return {};
}

Result<SharedFd> KernelLoader::hold(const Program& program) {
  const std::lock_guard lock(mutex_);
  Loaded& loaded = programs_[program.id()];
  if (!loaded.record.file) {
    const SharedFd file = share(TRY(open_kernel_object(program.key())));
    TRY(change(loaded, {program.id(), file, loaded.record.has_started}));
  }
  return loaded.record.file;
}

Result<> KernelLoader::mark_started(const std::shared_ptr<Program>& program) {
  const std::lock_guard lock(mutex_);
  Loaded& loaded = programs_[program->id()];
  if (loaded.started) return {};
  TRY(change(loaded, {program->id(), loaded.record.file, true}));
  loaded.started = program;
  return {};
}

bool KernelLoader::has_started(const Program& program) const {
  const std::lock_guard lock(mutex_);
  const auto found = programs_.find(program.id());
  return found != programs_.end() && found->second.started;
}

bool KernelLoader::sweep() {
  const std::lock_guard lock(mutex_);
  std::erase_if(btf_copies_, [](const auto& copy) { return copy.first.expired(); });
  bool any_gone = false;
  for (auto& [id, loaded] : programs_) {
    if (loaded.started.use_count() != 1) continue;
    if (loaded.record.file) (void)change(loaded, {id, nullptr, true});  // Or the next time.
    if (kernel_has({Program::kKind, id})) continue;
    loaded.started.reset();
    any_gone = true;
  }
  return any_gone;
}

void KernelLoader::forget(const Object& object) {
  const std::lock_guard lock(mutex_);
  if (object.kind() == Program::kKind && programs_.erase(object.id()) != 0)
    vault_.forget(ProgramRecord::kType, object.id());
}

bool KernelLoader::is_foreign(ObjectKey key) const {
  if (const std::lock_guard lock(mutex_); made_.contains(key)) return false;
  if (key.first == Map::kKind) return !has_own_name<bpf_map_info>(key);
  if (key.first == Program::kKind) return !has_own_name<bpf_prog_info>(key);
  if (key.first != ObjectKind::link) return true;
  const u32 program = info_of<bpf_link_info>(key).value_or(bpf_link_info{}).prog_id;
  return registry_.find<Program>(program) ||
         !has_own_name<bpf_prog_info>({Program::kKind, program});
}

}  // namespace xb::broker
