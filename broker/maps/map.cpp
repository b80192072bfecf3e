#include "broker/maps/map.hpp"

#include "base/files.hpp"
#include "broker/handles/handles.hpp"
#include "broker/maps/print.hpp"
#include "broker/maps/references.hpp"
#include "broker/maps/types.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/btf.hpp"
#include "broker/programs/program.hpp"
#include "broker/streams/streams.hpp"
#include "broker/supervisor/vault.hpp"
#include "runtime/maps/elements.hpp"

namespace xb::broker {
namespace {

// The verifier takes the value of such a map, once it is frozen, as constant.
bool can_be_constant(const runtime::MapShape& shape) {
  return shape.type == BPF_MAP_TYPE_ARRAY && shape.max_entries == 1 &&
         (shape.flags & BPF_F_RDONLY_PROG) != 0;
}

}  // namespace

Map::Map(Broker& broker, ObjectId id, MapRecord record, MapStorage storage)
    : Object(broker, std::move(id)),
      record_(std::move(record)),
      type_(*find_map_type(record_.definition.shape.type)),
      storage_(std::move(storage)),
      btf_(broker.registry->find<Btf>(definition().btf_id)),
      inner_btf_(inner() ? broker.registry->find<Btf>(inner()->btf_id) : nullptr),
      frozen_(record_.frozen) {
  record_.id = this->id();
  storage_.set_id(this->id());
  if (holds_references(shape())) references_ = std::make_unique<ElementReferences>(broker, view());
}

Map::~Map() {
  if (shape().type == BPF_MAP_TYPE_PERF_EVENT_ARRAY) broker_.streams->clear_perf_events(*this);
}

Result<std::shared_ptr<Map>> Map::create(Broker& broker, MapDefinition definition,
                                         std::optional<MapDefinition> inner) {
  MapStorage storage = TRY(MapStorage::create(definition.name, definition.shape));
  MapRecord record{.definition = std::move(definition),
                   .inner = std::move(inner),
                   .memory = storage.memory(),
                   .seed = storage.view().seed};
  ObjectId id = TRY(broker.registry->new_id(kKind));
  auto map = std::make_unique<Map>(broker, std::move(id), std::move(record), std::move(storage));
  TRY(broker.vault->keep(map->record_key(), map->record_));
  return broker.registry->adopt(std::move(map));
}

Result<std::vector<std::shared_ptr<Map>>> Map::restore_all(Broker& broker) {
  std::vector<std::shared_ptr<Map>> maps;
  for (MapRecord& record : TRY(broker.vault->take_inherited<MapRecord>(record_prefix(kKind)))) {
    MapStorage storage = TRY(MapStorage::open(record.memory, record.definition.shape, record.seed));
    ObjectId id = broker.registry->inherited_id(kKind, record.id);
    auto map = std::make_unique<Map>(broker, std::move(id), std::move(record), std::move(storage));
    if (const SharedFd& snapshot = map->record_.constant_contents) {
      const std::string contents = TRY(read_all(snapshot->get()));
      map->constant_contents_ = std::make_shared<const Bytes>(contents.begin(), contents.end());
    }
    maps.push_back(broker.registry->adopt(std::move(map)));
  }
  return maps;
}

Result<> Map::restore_references() { return references_ ? references_->restore() : Result<>(); }

// Other threads read the definitions without the lock, so those are left untouched.
Result<> Map::change_record(MapRecord changed) {
  TRY(broker_.vault->keep(record_key(), changed));
  record_.frozen = changed.frozen;
  record_.constant_contents = std::move(changed.constant_contents);
  record_.owner = changed.owner;
  return {};
}

u32 Map::reported_flags() const {
  return shape().flags | (is_devmap(shape()) ? BPF_F_RDONLY_PROG : 0);
}

bool Map::has_special_fields() const {
  return runtime::has_special_fields(shape()) ||
         (type_.support != Support::none && !definition().why_unsupported.empty());
}

const std::string& Map::why_unsupported() const {
  return inner() ? inner()->why_unsupported : definition().why_unsupported;
}

Result<std::shared_lock<std::shared_mutex>> Map::begin_writing() {
  std::shared_lock writing(writing_);
  if (frozen_) return fail(EPERM);
  return writing;
}

void Map::count_updates(u64 count) {
  constexpr u64 kUpdatesPerGathering = 1U << 16;
  if (updates_.fetch_add(count) % kUpdatesPerGathering + count >= kUpdatesPerGathering) {
    storage_.gather_pages();
  }
}

Result<> Map::freeze() {
  if (frozen_) return fail(EPERM);
  const std::unique_lock no_writers(writing_, std::try_to_lock);
  if (!no_writers || frozen_ || broker_.handles->has_writable_mapping(*this)) return fail(EBUSY);

  const std::lock_guard lock(mutex_);
  MapRecord changed = record_;
  changed.frozen = true;
  std::shared_ptr<const Bytes> snapshot;
  if (can_be_constant(shape())) {
    snapshot = std::make_shared<const Bytes>(view().memory, view().memory + shape().value_size);
    changed.constant_contents = share(TRY(create_sealed_file("constants", *snapshot)));
  }
  TRY(change_record(std::move(changed)));
  constant_contents_ = std::move(snapshot);
  frozen_ = true;
  return {};
}

MapDescription describe_definition(const MapDefinition& definition, const Btf* btf) {
  return {.name = definition.name,
          .shape = definition.shape,
          .btf = btf != nullptr ? btf->blob() : nullptr,
          .btf_key_type_id = definition.btf_key_type_id,
          .btf_value_type_id = definition.btf_value_type_id,
          .btf_vmlinux_value_type_id = definition.btf_vmlinux_value_type_id};
}

MapDescription Map::describe() const {
  MapDescription description = describe_definition(definition(), btf_.get());
  if (inner()) {
    description.inner =
        std::make_shared<const MapDescription>(describe_definition(*inner(), inner_btf_.get()));
  }
  const std::lock_guard lock(mutex_);
  description.frozen = record_.frozen;
  description.constant_contents = constant_contents_;
  return description;
}

Result<> Map::admit(const Program& program) {
  const u32 type = shape().type;
  const bool binds_users =
      type == BPF_MAP_TYPE_PROG_ARRAY || type == BPF_MAP_TYPE_DEVMAP || type == BPF_MAP_TYPE_CPUMAP;
  return binds_users ? admit_element(program) : Result<>();
}

Result<> Map::admit_element(const Program& program) {
  const std::lock_guard lock(mutex_);
  const MapOwner& owner = record_.owner;
  const MapOwner kind{program.resolved_type(), program.expected_attach_type(), program.has_frags()};
  if (owner.type == 0) {
    MapRecord changed = record_;
    changed.owner = kind;
    return change_record(std::move(changed));
  }
  // An extension runs where its target does, whatever it was loaded with.
  const bool attach_type_counts =
      shape().type == BPF_MAP_TYPE_PROG_ARRAY && program.type() != BPF_PROG_TYPE_EXT;
  if (owner.type != kind.type || owner.has_frags != kind.has_frags ||
      (attach_type_counts && owner.expected_attach_type != kind.expected_attach_type)) {
    return fail(EINVAL);
  }
  return {};
}

Result<std::string> Map::print() const {
  if (!type_.has(MapType::printable) || !btf_ || definition().btf_value_type_id == 0 ||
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
  const std::lock_guard lock(mutex_);
  if (record_.owner.type != 0) {
    text += fmt::format("owner_prog_type:\t{}\nowner_jited:\t1\n", record_.owner.type);
  }
  return text;
}

// What could keep a map alive, or busy, with nobody left to stop it.
void Map::on_last_user_reference() {
  if (shape().type == BPF_MAP_TYPE_PROG_ARRAY) references_->clear();
  if (shape().type == BPF_MAP_TYPE_PERF_EVENT_ARRAY &&
      (shape().flags & BPF_F_PRESERVE_ELEMS) == 0) {
    broker_.streams->clear_perf_events(*this);
  }
  runtime::end_all_timers(view());
}

void forget_in_devmaps(Broker& broker, const InterfaceRef& interface) {
  for (const std::shared_ptr<Map>& map : broker.registry->all<Map>()) {
    if (is_devmap(map->shape())) map->references()->forget(interface);
  }
}

}  // namespace xb::broker
