#include "broker/routing/mirrors.hpp"

#include "base/log.hpp"

namespace xb::broker {

Result<> Mirrors::restore() {
  return vault_.restore<Record>([&](Record record) -> Result<> {
    is_on_ = record.is_on;
    for (const auto& network : networks_.all()) TRY(mirror_of(network));
    return {};
  });
}

void Mirrors::resync() {
  std::unique_lock lock(mutex_);
  const auto mirrors = mirrors_;
  lock.unlock();
  for (const auto& [id, mirror] : mirrors) mirror->resync();
}

void Mirrors::wait_until_built() {
  std::unique_lock lock(mutex_);
  const auto mirrors = mirrors_;
  lock.unlock();
  for (const auto& [id, mirror] : mirrors) std::ignore = mirror->wait_until_built();
}

// A mirror that fails to build says so itself, and lookups then leave all to the kernel.
Result<> Mirrors::turn_on() {
  if (!is_on_) TRY(vault_.keep(Record{}));
  is_on_ = true;
  for (const auto& network : networks_.all())
    std::ignore = TRY(mirror_of(network))->wait_until_built();
  return {};
}

void Mirrors::on_used(const std::shared_ptr<NetworkNamespace>& network) {
  if (!is_on_) return;
  if (const auto mirror = mirror_of(network)) {
    std::ignore = (*mirror)->wait_until_built();
  } else {
    log::error("cannot mirror network namespace {}: {}", network->id(), mirror.error().text());
  }
}

void Mirrors::on_abandoned(u64 network_id) {
  std::unique_lock lock(mutex_);
  const auto mirror = mirrors_.extract(network_id);
  lock.unlock();
  if (mirror) mirror.mapped()->stop();
}

Result<std::shared_ptr<NetworkNamespace>> Mirrors::current_for(const Client& client) {
  if (!is_on_) return nullptr;
  auto network = TRY(networks_.of_client(client));
  TRY(TRY(mirror_of(network))->catch_up());
  return network;
}

Result<std::shared_ptr<Mirror>> Mirrors::mirror_of(
    const std::shared_ptr<NetworkNamespace>& network) {
  const std::lock_guard lock(mutex_);
  if (mirrors_.contains(network->id())) return mirrors_[network->id()];
  auto mirror = TRY(Mirror::start(dataplane_, network));
  return mirrors_[network->id()] = std::move(mirror);
}

}  // namespace xb::broker
