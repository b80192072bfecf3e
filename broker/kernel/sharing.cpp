#include "broker/kernel/sharing.hpp"

#include <bpf/bpf.h>

#include <algorithm>

#include "base/log.hpp"
#include "broker/verify/kernel_verifier.hpp"
#include "runtime/maps/elements.hpp"
#include "runtime/maps/kinds.hpp"

namespace xb::broker {
namespace {

using Way = Map::Way;
using runtime::Structure;

bool is_read_only(const runtime::MapShape& shape) { return (shape.flags & BPF_F_RDONLY_PROG) != 0; }

// Its elements can be listed, and mean the same to the kernel.
bool can_be_copied(const Map& map) {
  const Structure structure = structure_of(map.shape());
  return !map.type().is_redirect_target() && !map.type().holds_sockets() &&
         (structure == Structure::array || structure == Structure::hash ||
          structure == Structure::lpm);
}

// Even a lookup changes what an LRU map evicts.
bool can_be_mirrored(const Map& map) { return can_be_copied(map) && !is_lru(map.shape()); }

bool has_never_been_written(const Map& map) {
  const u8* memory = map.view().memory;
  return std::all_of(memory, memory + runtime::memory_size(map.shape()),
                     [](u8 byte) { return byte == 0; });
}

template <typename T>
std::vector<std::shared_ptr<T>> elements_of(const Map& map) {
  std::vector<std::shared_ptr<T>> elements;
  if (map.references() == nullptr) return elements;
  for (const std::shared_ptr<Object>& object : map.references()->objects()) {
    if (object->kind() == T::kKind) elements.push_back(std::static_pointer_cast<T>(object));
  }
  return elements;
}

template <typename Next>
std::set<Bytes> all_keys(const runtime::MapShape& shape, Next next_key) {
  std::set<Bytes> keys;
  Bytes key(shape.key_size);
  for (u32 count = 0; count < shape.max_entries; ++count) {
    if (next_key(count > 0 ? key.data() : nullptr, key.data()) != 0) break;
    keys.insert(key);
  }
  return keys;
}

// A program that uses a map, directly or as an inner map of `outer`.
struct Use {
  const Program* program = nullptr;
  const Map* named = nullptr;  // The map itself, or `outer`.
};

template <typename... Args>
Failure refuse(const Map& map, fmt::format_string<Args...> why, const Args&... args) {
  return fail(EOPNOTSUPP, "{} map '{}' cannot be shared between the dataplane and the kernel: {}",
              map.type().name, map.name(), fmt::vformat(why, fmt::make_format_args(args...)));
}

}  // namespace

// One turn at deciding how maps are shared.
class Sharing::Pass {
 public:
  Pass(Sharing& sharing, u64 capabilities)
      : sharing_(sharing), capabilities_(capabilities), turn_(sharing.deciding_.take(true)) {}

  Result<> start(const std::shared_ptr<Program>& program) {
    if (!program->has_kernel_id()) return refuse_outside_kernel(*program);
    if (!visited_.insert(program->key()).second) return {};
    const bool has_started = sharing_.loader_.has_started(*program);
    for (const auto& map : program->used_maps()) {
      // A start that failed may have left a cycle of tail calls half done.
      if (has_started && map->way() != Way::unshared) continue;
      TRY(share(*map, [&] { return writes({program.get(), map.get()}); }));
    }
    TRY(sharing_.loader_.hold(*program));
    return sharing_.loader_.mark_started(program);
  }

  // `kernel_writes` is about the inner maps, for a map of maps.
  Result<> share(Map& map, const std::function<bool()>& kernel_writes) {
    if (map.way() == Way::moved) return {};
    TRY(sharing_.loader_.provide_half(map, capabilities_));
    if (map.type().holds_maps() || map.type().holds_programs())
      return share_references(map, map.type().holds_maps() && kernel_writes());
    if (map.type().holds_perf_events()) return map.set_way(Way::one_reader);
    if (map.type().is_ring_buffer()) {
      TRY(map.set_way(Way::one_reader));
      TRY(sharing_.publisher_.publish(map));
      return sharing_.publisher_.publish_again(map);
    }
    if (can_have_one_memory(map.type(), map.shape())) return join_memories(map);
    return share_values(map, kernel_writes);
  }

  Result<> admit(const Use& use, const Map& map) {
    if (map.way() == Way::moved) return refuse(map, "it lives in the kernel");
    if (map.way() == Way::mirrored && map.type().holds_programs())
      return refuse(map, "it holds the kernel's programs");
    if (map.way() == Way::mirrored && !map.type().holds_references() && writes(use))
      return refuse(map, "program '{}' writes it", use.program->name());
    return {};
  }

  std::vector<Use> dataplane_uses(const Map& map) {
    if (programs_.empty()) programs_ = sharing_.registry_.all<Program>();
    std::vector<Use> uses;
    for (const auto& program : programs_) {
      if (!program->is_for_dataplane()) continue;
      for (const auto& named : program->used_maps()) {
        const auto inner = elements_of<Map>(*named);
        const auto is_it = [&](const auto& other) { return other.get() == &map; };
        if (is_it(named) || std::any_of(inner.begin(), inner.end(), is_it))
          uses.push_back({program.get(), named.get()});
      }
    }
    return uses;
  }

  Result<> require_no_dataplane_use(const Map& map) {
    const std::vector<Use> uses = dataplane_uses(map);
    if (uses.empty()) return {};
    return refuse(map, "XDP program '{}' uses it too", uses.front().program->name());
  }

 private:
  // A program that the verifier accepts with a read-only twin does not write the map.
  [[nodiscard]] bool writes(const Use& use) const {
    ProgramDescription description = use.program->describe();
    const auto maps = use.program->used_maps();
    for (size_t index = 0; index < maps.size(); ++index) {
      if (maps[index].get() != use.named) continue;
      MapDescription* twin = &description.maps[index];
      if (twin->inner) {
        const auto inner = std::make_shared<MapDescription>(*twin->inner);
        std::exchange(twin, inner.get())->inner = inner;
      }
      if (is_read_only(twin->shape)) return false;
      twin->shape.flags |= BPF_F_RDONLY_PROG;
    }
    return make_kernel_verifier()->check_program(description, {}, capabilities_).error != 0;
  }

  Result<> share_references(Map& map, bool inner_maps_are_written) {
    if (map.way() == Way::mirrored && (!inner_maps_are_written || map.half().writes_inner_maps))
      return {};
    if (map.type().holds_programs() && !visited_.insert(map.key()).second) return {};
    if (map.type().holds_programs()) TRY(require_no_dataplane_use(map));
    const auto no_writers = TRY(map.exclude_writers());
    for (const auto& program : elements_of<Program>(map)) TRY(start(program));
    for (const auto& inner : elements_of<Map>(map))
      TRY(share(*inner, [&] { return inner_maps_are_written; }));
    TRY(sharing_.copy_contents(map));
    return map.set_way(Way::mirrored, inner_maps_are_written);
  }

  Result<> join_memories(Map& map) {
    if (map.has_kernel_id()) return {};
    if (map.is_mappable_array())
      return refuse(map, "it is mappable, and whoever made it had no right to the kernel's maps");
    const auto no_writers = TRY(map.exclude_writers());
    TRY(map.set_way(Way::one_memory));
    return sharing_.publisher_.publish_again(map);
  }

  Result<> share_values(Map& map, const std::function<bool()>& kernel_writes) {
    const Way way = can_be_mirrored(map) && !kernel_writes() ? Way::mirrored : Way::moved;
    if (way == map.way()) return {};
    if (!can_be_mirrored(map)) TRY(require_no_dataplane_use(map));
    for (const Use& use : dataplane_uses(map)) {
      const std::string& user = use.program->name();
      if (way == Way::moved)
        return refuse(map, "a kernel program writes it, and XDP program '{}' uses it", user);
      if (writes(use)) return refuse(map, "XDP program '{}' writes it", user);
    }
    const auto no_writers = TRY(map.exclude_writers());
    if (!can_be_copied(map) && !has_never_been_written(map))
      return refuse(map, "it was filled before the attach, and its contents cannot be moved");
    if (can_be_copied(map) && map.way() == Way::unshared) TRY(sharing_.copy_contents(map));
    return map.set_way(way);
  }

  Sharing& sharing_;
  u64 capabilities_;
  Turns<bool>::Turn turn_;
  std::set<ObjectKey> visited_;
  std::vector<std::shared_ptr<Program>> programs_;
};

Result<> Sharing::prepare(std::span<const std::shared_ptr<Map>> maps, u64 capabilities) {
  if (maps.empty()) return {};
  Pass pass(*this, capabilities);
  for (const auto& map : maps) {
    TRY(loader_.provide_half(*map, capabilities));
    const auto constants = map->describe().constant_contents;
    if (!constants) continue;
    const u32 key = 0;
    const SharedFd half = TRY(map->hold_half());
    // EPERM means that it is frozen already.
    if ((::bpf_map_update_elem(half->get(), &key, constants->data(), BPF_ANY) != 0 ||
         ::bpf_map_freeze(half->get()) != 0) &&
        errno != EPERM) {
      return fail_errno("freeze map '{}' in the kernel", map->name());
    }
    TRY(map->set_way(Way::mirrored));
  }
  return {};
}

Result<SharedFd> Sharing::start(const std::shared_ptr<Program>& program, u64 capabilities) {
  TRY(Pass(*this, capabilities).start(program));
  return loader_.hold(*program);
}

// A map that has no half yet gets one before it is shared, and the program is seen then.
Result<> Sharing::admit(const Program& program, u64 capabilities) {
  std::optional<Pass> pass;
  for (const auto& named : program.used_maps()) {
    auto reached = elements_of<Map>(*named);
    reached.push_back(named);
    for (const auto& map : reached) {
      if (!map->has_half()) continue;
      if (!pass) pass.emplace(*this, capabilities);
      TRY(pass->admit({&program, named.get()}, *map));
    }
  }
  return {};
}

Result<> Sharing::admit_element(const Map& outer, const std::shared_ptr<Object>& target,
                                u64 capabilities) {
  const bool is_mirrored = outer.way() == Way::mirrored;
  if (target->kind() == Program::kKind) {
    const auto program = std::static_pointer_cast<Program>(target);
    if (!is_mirrored && !program->has_kernel_id()) return {};
    if (outer.type().is_redirect_target())
      return refuse(outer, "its programs run in the dataplane");
    // A later program of the dataplane's would miss that tail call.
    if (!is_mirrored && program->type() == BPF_PROG_TYPE_XDP)
      return refuse(outer, "no XDP program in the kernel uses it");
    TRY(is_mirrored ? start(program, capabilities) : loader_.hold(*program));
    return {};
  }
  Map& inner = static_cast<Map&>(*target);
  if (!is_mirrored && !inner.has_half()) return {};
  Pass pass(*this, capabilities);
  if (is_mirrored) TRY(pass.share(inner, [&] { return outer.half().writes_inner_maps; }));
  for (const Use& use : pass.dataplane_uses(outer)) TRY(pass.admit(use, inner));
  return {};
}

bool Sharing::dataplane_can_run(const Program& program) const {
  if (!program.is_runnable() || loader_.has_started(program)) return false;
  std::vector<std::shared_ptr<Map>> pending = program.used_maps();
  for (std::set<ObjectKey> visited; !pending.empty();) {
    const std::shared_ptr<Map> map = std::move(pending.back());
    pending.pop_back();
    if (!visited.insert(map->key()).second) continue;
    if (map->way() == Way::moved || (map->way() == Way::mirrored && !is_read_only(map->shape())))
      return false;
    for (const auto& inner : elements_of<Map>(*map)) pending.push_back(inner);
    for (const auto& callee : elements_of<Program>(*map)) {
      if (!callee->is_runnable()) return false;
      for (const auto& used : callee->used_maps()) pending.push_back(used);
    }
  }
  return true;
}

Result<> Sharing::copy_element(Map& map, const u8* key) {
  const runtime::MapShape& shape = map.shape();
  const runtime::Slice slice{is_per_cpu(shape) ? runtime::Slice::each : runtime::Slice::one};
  Bytes value(value_stride(shape) * (is_per_cpu(shape) ? shape.cpus : 1));
  const SharedFd half = TRY(map.hold_half());
  SharedFd target;
  if (map.references() != nullptr) {
    const std::shared_ptr<Object> object = map.references()->object_at({key, shape.key_size});
    if (!object) return {};
    target = TRY(object->kind() == Map::kKind ? static_cast<Map&>(*object).hold_half()
                                              : loader_.hold(*object->as<Program>()));
    const int number = target->get();
    std::memcpy(value.data(), &number, sizeof(number));
  } else if (runtime::read_element(map.view(), key, value.data(), slice) != 0) {
    return {};
  }
  if (::bpf_map_update_elem(half->get(), key, value.data(), BPF_ANY) == 0) return {};
  return fail_errno("write to the kernel's half of map '{}'", map.name());
}

Result<> Sharing::copy_contents(Map& map) {
  const SharedFd half = TRY(map.hold_half());
  const std::set<Bytes> ours = all_keys(map.shape(), [&](const u8* key, u8* next) {
    return runtime::next_key(map.view(), key, next);
  });
  const auto next_in_half = [&](const u8* key, u8* next) {
    return ::bpf_map_get_next_key(half->get(), key, next);
  };
  for (const Bytes& key : all_keys(map.shape(), next_in_half)) {
    u32 id = 0;
    const bool is_stale = map.references() != nullptr
                              ? !map.references()->object_at(key) &&
                                    ::bpf_map_lookup_elem(half->get(), key.data(), &id) == 0
                              : !ours.contains(key);
    if (is_stale) ::bpf_map_delete_elem(half->get(), key.data());
  }
  for (const Bytes& key : ours) TRY(copy_element(map, key.data()));
  return {};
}

Result<> Sharing::mirror(Map& map, const u8* key, bool erases,
                         const std::function<Result<>()>& change) {
  const auto turn = mirroring_.take(map.id());
  const SharedFd half = TRY(map.hold_half());
  TRY(change());
  if (!erases) return copy_element(map, key);
  ::bpf_map_delete_elem(half->get(), key);  // It can only be absent.
  return {};
}

void Sharing::mend_mirrors() {
  for (const auto& map : registry_.all<Map>()) {
    const auto writing = map->begin_writing();
    // Without a file, it is a program array that has been emptied.
    if (!writing || map->way() != Way::mirrored || !map->half().file) continue;
    const auto turn = mirroring_.take(map->id());
    if (const Result<> copied = copy_contents(*map); !copied)
      log::error("{}", copied.error().text());
  }
}

Failure refuse_outside_kernel(const Program& program) {
  const ProgramRecord& record = program.record();
  return fail(record.kernel_errno != 0 ? record.kernel_errno : EINVAL,
              "program '{}' of type {} is not in the kernel: {}", program.name(),
              program_type_name(program.type()),
              record.kernel_errno != 0 ? record.why_not_in_kernel : "it runs in the dataplane");
}

}  // namespace xb::broker
