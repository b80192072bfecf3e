#include "broker/maps/map.hpp"

#include <thread>

#include "base/files.hpp"
#include "broker/maps/print.hpp"
#include "broker/objects/kernel_objects.hpp"
#include "runtime/maps/elements.hpp"
#include "runtime/maps/memory.hpp"

namespace xb::broker {

Map::Map(const Identity& identity, Record record,
         const std::function<const MapType*(u32)>& find_type)
    : Object(identity),
      record_(std::move(record)),
      type_(find_type(definition().shape.type)),
      inner_type_(inner() ? find_type(inner()->shape.type) : nullptr),
      frozen_(record_.frozen),
      way_(record_.half.way) {}

Result<> Map::open() {
  if (type_ == nullptr || (inner() && inner_type_ == nullptr))
    return fail(EUCLEAN, "map {} is of an unknown type", id());
  storage_ =
      TRY(way() == Way::one_memory && record_.half.file
              ? MapStorage::open_kernel_array(record_.half.file->get(), definition().shape, id())
              : MapStorage::open(record_.memory, definition().shape, id()));
  btf_ = registry().find<Btf>(definition().btf_id);
  if (inner()) inner_btf_ = registry().find<Btf>(inner()->btf_id);
  if (type().holds_references())
    references_ = std::make_unique<ElementReferences>(vault(), type(), view());
  if (record_.constant_contents) {
    const std::string contents = TRY(read_all(record_.constant_contents->get()));
    constant_contents_ = std::make_shared<const Bytes>(contents.begin(), contents.end());
  }
  return {};
}

Map::Record Map::record() const {
  const std::lock_guard lock(fields_mutex_);
  return record_;
}

// Other threads read the definitions without the lock, so those are left untouched.
Result<> Map::change_record(Record changed) {
  TRY(vault().keep(changed));
  record_.frozen = changed.frozen;
  record_.constant_contents = std::move(changed.constant_contents);
  record_.owner = changed.owner;
  record_.memory = std::move(changed.memory);
  record_.half = std::move(changed.half);
  way_ = record_.half.way;
  return {};
}

u32 Map::reported_flags() const {
  return shape().flags | (type().holds_interfaces() ? BPF_F_RDONLY_PROG : 0);
}

bool Map::has_special_fields() const {
  return runtime::has_special_fields(shape()) ||
         (type().is_supported() && !definition().why_unsupported.empty());
}

const std::string& Map::why_unsupported() const {
  return inner() ? inner()->why_unsupported : definition().why_unsupported;
}

Result<std::shared_lock<std::shared_mutex>> Map::begin_writing() {
  std::shared_lock writing(writing_);
  if (frozen_) return fail(EPERM);
  return writing;
}

// A writer may be waiting for a client's memory, for as long as that likes.
Result<std::unique_lock<std::shared_mutex>> Map::exclude_writers() {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  std::unique_lock lock(writing_, std::defer_lock);
  while (!lock.try_lock()) {
    if (std::chrono::steady_clock::now() > deadline)
      return fail(EBUSY, "map '{}' is being written without a pause; try again", name());
    std::this_thread::sleep_for(50us);
  }
  return lock;
}

Map::Half Map::half() const {
  const std::lock_guard lock(fields_mutex_);
  return record_.half;
}

Result<> Map::set_half(Half half) {
  const std::lock_guard lock(fields_mutex_);
  Record changed = record_;
  changed.half = std::move(half);
  return change_record(std::move(changed));
}

Result<> Map::set_way(Way way, bool writes_inner_maps) {
  if (way == way_ && !writes_inner_maps) return {};
  const bool joins = way == Way::one_memory;
  const SharedFd file = TRY(hold_half());
  if (joins) TRY(runtime::copy_to_kernel_array(storage_.bytes(), file->get()));
  const std::lock_guard lock(fields_mutex_);
  Record changed = record_;
  changed.half.way = way;
  changed.half.writes_inner_maps |= writes_inner_maps;
  if (joins) changed.memory = {};
  TRY(change_record(std::move(changed)));
  return joins ? runtime::remap_to_kernel_array(storage_.bytes(), file->get()) : Result<>();
}

Result<SharedFd> Map::hold_half() {
  Half held = half();
  if (held.file) return held.file;
  held.file = share(TRY(open_kernel_object({kKind, held.id})));
  const std::lock_guard lock(fields_mutex_);
  Record changed = record_;
  changed.half.file = held.file;
  TRY(change_record(std::move(changed)));
  return held.file;
}

void Map::count_updates(u64 count) {
  constexpr u64 kUpdatesPerGathering = 1U << 16;
  if (updates_.fetch_add(count) % kUpdatesPerGathering + count >= kUpdatesPerGathering) {
    storage_.gather_pages();
  }
}

Result<> Map::freeze(const std::function<bool()>& is_mapped_writable) {
  if (frozen_) return fail(EPERM);
  const std::unique_lock no_writers(writing_, std::try_to_lock);
  if (!no_writers || frozen_ || is_mapped_writable()) return fail(EBUSY);

  std::shared_ptr<const Bytes> snapshot;
  SharedFd snapshot_file;
  // The verifier takes the value of such a map as constant.
  if (type().is_one_block && shape().max_entries == 1 && (shape().flags & BPF_F_RDONLY_PROG) != 0) {
    snapshot = std::make_shared<const Bytes>(view().memory, view().memory + shape().value_size);
    snapshot_file = share(TRY(create_sealed_file("constants", *snapshot)));
  }
  const std::lock_guard lock(fields_mutex_);
  Record changed = record_;
  changed.frozen = true;
  changed.constant_contents = snapshot_file;
  TRY(change_record(std::move(changed)));
  constant_contents_ = std::move(snapshot);
  frozen_ = true;
  return {};
}

// The kernel maps no array with special fields, and none for writing that programs only read.
bool can_have_one_memory(const MapType& type, const runtime::MapShape& shape) {
  return type.is_one_block && !runtime::has_special_fields(shape) &&
         (shape.flags & BPF_F_RDONLY_PROG) == 0;
}

MapDescription describe_definition(const MapDefinition& definition, const MapType& type,
                                   const Btf* btf) {
  return {.name = definition.name,
          .shape = definition.shape,
          .btf = btf != nullptr ? btf->blob() : nullptr,
          .btf_key_type_id = definition.btf_key_type_id,
          .btf_value_type_id = definition.btf_value_type_id,
          .btf_vmlinux_value_type_id = definition.btf_vmlinux_value_type_id,
          .twin = type.twin};
}

MapDescription Map::describe() const {
  MapDescription description = describe_definition(definition(), type(), btf_.get());
  if (inner()) {
    description.inner = std::make_shared<const MapDescription>(
        describe_definition(*inner(), *inner_type_, inner_btf_.get()));
  }
  const std::lock_guard lock(fields_mutex_);
  description.frozen = record_.frozen;
  description.constant_contents = constant_contents_;
  return description;
}

Result<> Map::admit(const ProgramKind& program) {
  return type().binds_its_users ? admit_element(program) : Result<>();
}

Result<> Map::admit_element(const ProgramKind& program) {
  const std::lock_guard lock(fields_mutex_);
  const ProgramKind& owner = record_.owner;
  if (owner.type == 0) {
    Record changed = record_;
    changed.owner = program;
    return change_record(std::move(changed));
  }
  // An extension runs where its target does, whatever it was loaded with.
  const bool attach_type_counts = type().holds_programs() && !program.is_extension;
  if (owner.type != program.type || owner.has_frags != program.has_frags ||
      (attach_type_counts && owner.expected_attach_type != program.expected_attach_type)) {
    return fail(EINVAL);
  }
  return {};
}

Result<std::string> Map::print() const {
  if (!type().is_printable || way() == Way::moved || !btf_ || definition().btf_value_type_id == 0 ||
      !why_unsupported().empty()) {
    return fail(EIO);
  }
  return print_elements(view(), btf_->types(), definition().btf_key_type_id,
                        definition().btf_value_type_id);
}

std::string Map::fdinfo() const {
  std::string text = fmt::format(
      "map_type:\t{}\nkey_size:\t{}\nvalue_size:\t{}\nmax_entries:\t{}\nmap_flags:\t{:#x}\n"
      "map_extra:\t{:#x}\nmemlock:\t{}\nmap_id:\t{}\nfrozen:\t{:d}\n",
      shape().type, shape().key_size, shape().value_size, shape().max_entries, reported_flags(),
      shape().extra, storage_.footprint(), id(), is_frozen());
  const std::lock_guard lock(fields_mutex_);
  if (record_.owner.type != 0) {
    text += fmt::format("owner_prog_type:\t{}\nowner_jited:\t1\n", record_.owner.type);
  }
  return text;
}

// What could keep a map alive, or busy, with nobody left to stop it.
void Map::on_last_user_reference() {
  if (type().holds_programs()) references_->clear();
  runtime::end_all_timers(view());
  // The kernel does the same for the half, once we too have let go of that.
  const bool may_hold_programs =
      type().holds_programs() || (has_special_fields() && type().is_supported());
  if (!may_hold_programs || way() == Way::unshared) return;
  const std::lock_guard lock(fields_mutex_);
  Record changed = record_;
  if (std::exchange(changed.half.file, nullptr)) (void)change_record(std::move(changed));
}

Result<> restore_map_references(Vault& vault, const Registry& registry, NamespaceSource& namespaces,
                                const HoldEgress& hold_egress) {
  NetworksById networks;
  TRY(vault.restore<ElementReferences::Record>([&](const auto& record) -> Result<> {
    for (const SharedFd& fd : record.networks) {
      if (auto network = namespaces.of_fd(fd)) networks[(*network)->id()] = *network;
    }
    return registry.find<Map>(record.id) ? Result<>() : fail(ESTALE);
  }));
  for (const std::shared_ptr<Map>& map : registry.all<Map>()) {
    if (map->references() != nullptr)
      TRY(map->references()->restore(registry, networks, hold_egress));
  }
  return {};
}

void forget_in_devmaps(const Registry& registry, const InterfaceRef& interface) {
  for (const std::shared_ptr<Map>& map : registry.all<Map>()) {
    if (map->type().holds_interfaces()) map->references()->forget(interface);
  }
}

}  // namespace xb::broker
