#include "broker/maps/references.hpp"

#include "runtime/maps/elements.hpp"
#include "runtime/maps/redirect.hpp"

namespace xb::broker {
namespace {

// The map's value for a target; each type stores as much of it as it has room for.
runtime::DeviceValue stored_form(const MapType& type, const ElementTarget& target) {
  const u32 id = target.object ? target.object->id() : 0;
  if (!type.is_redirect_target()) return {id};
  if (!type.holds_interfaces()) return {target.queue_size, id};
  const InterfaceRef& interface = target.interface;
  return {interface.index, id, interface.index, static_cast<u32>(interface.network->id())};
}

}  // namespace

ElementReferences::~ElementReferences() {
  if (!networks_.empty()) vault_.forget(Record::kType, map_.id);
}

Result<> ElementReferences::count_network(const ElementTarget& target, int change) {
  const std::shared_ptr<NetworkNamespace>& network = target.interface.network;
  if (!network) return {};
  const auto [used, is_new] = networks_.try_emplace(network->id(), UsedNetwork{network->fd()});
  used->second.elements += change;
  if (used->second.elements == 0) {
    networks_.erase(used);
  } else if (!is_new) {
    return {};
  }
  if (networks_.empty()) {
    vault_.forget(Record::kType, map_.id);
    return {};
  }
  Record record{static_cast<u32>(map_.id)};
  for (const auto& [id, kept] : networks_) record.networks.push_back(kept.fd);
  return vault_.keep(record);
}

ElementTarget ElementReferences::take_out(const Bytes& key) {
  auto node = targets_.extract(key);
  if (!node) return {};
  (void)count_network(node.mapped(), -1);  // At worst the vault keeps a namespace for longer.
  return std::move(node.mapped());
}

Result<ElementTarget> ElementReferences::store(ByteView key, ElementTarget target, u64 flags) {
  const runtime::DeviceValue value = stored_form(type_, target);
  const std::lock_guard lock(mutex_);
  Result<> stored = count_network(target, 1);
  if (stored) {
    const int error = runtime::write_element(map_, {key.data(), &value, flags});
    if (error != 0) stored = fail(-error);
  }
  if (!stored) {
    (void)count_network(target, -1);
    return fail(std::move(stored.error()));
  }
  Bytes own_key(key.begin(), key.end());
  ElementTarget old = take_out(own_key);
  targets_.emplace(std::move(own_key), std::move(target));
  return old;
}

Result<ElementTarget> ElementReferences::erase(ByteView key) {
  const std::lock_guard lock(mutex_);
  if (const int error = runtime::erase_element(map_, key.data())) return fail(-error);
  return take_out({key.begin(), key.end()});
}

std::vector<std::shared_ptr<Object>> ElementReferences::objects() const {
  std::vector<std::shared_ptr<Object>> objects;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, target] : targets_) {
    if (target.object) objects.push_back(target.object);
  }
  return objects;
}

std::shared_ptr<Object> ElementReferences::object_at(ByteView key) const {
  const std::lock_guard lock(mutex_);
  const auto found = targets_.find({key.begin(), key.end()});
  return found != targets_.end() ? found->second.object : nullptr;
}

void ElementReferences::clear() {
  std::vector<ElementTarget> released;  // After the lock.
  const std::lock_guard lock(mutex_);
  while (!targets_.empty()) {
    const Bytes key = targets_.begin()->first;
    runtime::erase_element(map_, key.data());
    released.push_back(take_out(key));
  }
}

void ElementReferences::forget(const InterfaceRef& interface) {
  std::vector<ElementTarget> released;  // After the lock.
  const std::lock_guard lock(mutex_);
  for (auto next = targets_.begin(); next != targets_.end();) {
    const auto& [key, target] = *next++;
    if (target.interface.key() != interface.key()) continue;
    runtime::erase_element(map_, key.data());
    released.push_back(take_out(Bytes(key)));
  }
}

// ENOENT if the element is empty, ENODEV if what it names has gone.
Result<ElementTarget> ElementReferences::find_target(const Bytes& key, const Registry& registry,
                                                     const NetworksById& networks) const {
  u32 value[2] = {};
  if (const int error = runtime::read_element(map_, key.data(), value)) return fail(-error);
  const bool redirects = type_.is_redirect_target();
  const u32 id = value[redirects ? 1 : 0];
  ElementTarget target{
      .object = registry.find(type_.holds_maps() ? ObjectKind::map : ObjectKind::program, id),
      .queue_size = value[0]};
  if (!target.object && (id != 0 || !redirects)) return fail(ENODEV);
  if (!type_.holds_interfaces()) return target;

  const u32 index = runtime::read_unaligned<u32>(key.data());
  const auto network = networks.find(runtime::find_redirect_entry(map_, index).network);
  if (network == networks.end() || !network->second->interface(value[0])) return fail(ENODEV);
  target.interface = {network->second, value[0]};

  return target;
}

Result<> ElementReferences::restore(const Registry& registry, const NetworksById& networks,
                                    const HoldEgress& hold_egress) {
  std::vector<Bytes> dangling;
  Bytes key(map_.shape.key_size);
  for (u32 count = 0; count < map_.shape.max_entries; ++count) {
    if (runtime::next_key(map_, count > 0 ? key.data() : nullptr, key.data()) != 0) break;
    Result<ElementTarget> target = find_target(key, registry, networks);
    if (target) {
      if (target->interface.network) target->egress = hold_egress(target->interface);
      const std::lock_guard lock(mutex_);
      TRY(count_network(*target, 1));
      targets_.emplace(key, std::move(*target));
    } else if (target.error().code != ENOENT) {
      dangling.push_back(key);
    }
  }
  for (const Bytes& gone : dangling) runtime::erase_element(map_, gone.data());
  const std::lock_guard lock(mutex_);
  if (type_.holds_interfaces() && networks_.empty()) vault_.forget(Record::kType, map_.id);
  return {};
}

}  // namespace xb::broker
