#include "broker/tenants/tenants.hpp"

#include <linux/capability.h>

#include <algorithm>

#include "broker/maps/map.hpp"
#include "broker/objects/registry.hpp"
#include "broker/supervisor/vault.hpp"

namespace xb::broker {
namespace {

constexpr std::string_view kClaimPrefix = "claim/";
constexpr std::chrono::seconds kQuotaPeriod(60);

std::string claim_key(ObjectKind kind, u32 id) {
  return fmt::format("{}{}{}", kClaimPrefix, record_prefix(kind), id);
}

u64 map_bytes_of(const Object& object) {
  if (object.kind() != Map::kKind) return 0;
  return runtime::memory_size(static_cast<const Map&>(object).shape());
}

bool lists(const protocol::Grant& grant, std::string_view name) {
  return std::find(grant.interfaces.begin(), grant.interfaces.end(), name) !=
         grant.interfaces.end();
}

}  // namespace

Result<> Tenants::restore() {
  for (Claim& claim : TRY(broker_.vault->take_inherited<Claim>(kClaimPrefix))) {
    if (broker_.registry->find(claim.kind, claim.id)) {
      const std::lock_guard lock(mutex_);
      enter(std::move(claim));
    } else {
      broker_.vault->forget(claim_key(claim.kind, claim.id));
    }
  }
  return {};
}

void Tenants::set_policy(protocol::Policy policy) {
  const std::lock_guard lock(mutex_);
  policy_ = std::move(policy);
}

const protocol::Grant* Tenants::grant_of(const std::string& tenant) const {
  const auto found =
      std::find_if(policy_.grants.begin(), policy_.grants.end(),
                   [&](const protocol::Grant& grant) { return grant.container == tenant; });
  return tenant.empty() || found == policy_.grants.end() ? nullptr : &*found;
}

const protocol::Grant* Tenants::grant_of_owner(const Object& object) const {
  const auto claim = claims_.find({object.kind(), object.id()});
  return claim == claims_.end() ? nullptr : grant_of(claim->second.tenant);
}

void Tenants::enter(Claim claim) {
  Usage& usage = usage_[claim.tenant];
  ++usage.objects;
  usage.map_bytes += claim.map_bytes;
  const ObjectKey key(claim.kind, claim.id);
  claims_.emplace(key, std::move(claim));
}

Result<> Tenants::claim(const Call& call, const Object& object) {
  const std::string& tenant = call.options.container;
  if (tenant.empty()) return {};
  Claim claim{object.kind(), object.id(), tenant, map_bytes_of(object)};
  const std::lock_guard lock(mutex_);
  if (const protocol::Grant* grant = grant_of(tenant)) {
    const Usage used = usage_.contains(tenant) ? usage_.at(tenant) : Usage{};
    if (used.objects >= grant->max_objects) {
      return fail(EDQUOT, "container '{}' has its {} objects; raise max_objects in its grant",
                  tenant, grant->max_objects);
    }
    if (claim.map_bytes > 0 && used.map_bytes + claim.map_bytes > grant->max_map_bytes) {
      return fail(ENOMEM,
                  "container '{}' would have {} bytes of maps; raise max_map_bytes in its grant",
                  tenant, used.map_bytes + claim.map_bytes);
    }
  }
  TRY(broker_.vault->keep(claim_key(claim.kind, claim.id), claim));
  enter(std::move(claim));
  return {};
}

void Tenants::release(ObjectKind kind, u32 id) {
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.extract({kind, id});
  if (!claim) return;
  broker_.vault->forget(claim_key(kind, id));
  Usage& usage = usage_[claim.mapped().tenant];
  usage.map_bytes -= claim.mapped().map_bytes;
  if (--usage.objects == 0) usage_.erase(claim.mapped().tenant);
}

std::string Tenants::owner_of(const Object& object) const {
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.find({object.kind(), object.id()});
  return claim == claims_.end() ? std::string() : claim->second.tenant;
}

bool Tenants::may_see(const Call& call, const Object& object) const {
  return call.options.container.empty() || call.options.container == owner_of(object);
}

bool Tenants::has_grant(const Call& call) const {
  const std::lock_guard lock(mutex_);
  return grant_of(call.options.container) != nullptr;
}

Result<u64> Tenants::capabilities_of(const Call& call) const {
  u64 capabilities = TRY(call.client.credentials())->capabilities();
  const std::lock_guard lock(mutex_);
  if (const protocol::Grant* grant = grant_of(call.options.container)) {
    capabilities |= u64{1} << CAP_BPF | u64{1} << CAP_NET_ADMIN;
    if (grant->perfmon) capabilities |= u64{1} << CAP_PERFMON;
  }
  return capabilities;
}

Result<> Tenants::require_granted(const Call& call,
                                  const std::optional<InterfaceRef>& interface) const {
  const std::string name =
      interface ? TRY(interface->network->interface(interface->index)).name : "*";
  const std::lock_guard lock(mutex_);
  const protocol::Grant* grant = grant_of(call.options.container);
  if (grant == nullptr) return fail(EPERM);
  if (lists(*grant, "*") || lists(*grant, name)) return {};
  return fail(EPERM, "the grant of container '{}' does not list interface '{}'", grant->container,
              name);
}

Result<> Tenants::limit_to_granted(const Call& call,
                                   const std::optional<InterfaceRef>& interface) const {
  // A container that has lost its grant may still hold programs and maps from it.
  if (call.options.container.empty() ||
      TRY(call.client.credentials())->bpf_capable(CAP_NET_ADMIN)) {
    return {};
  }
  return require_granted(call, interface);
}

Result<> Tenants::check_compile_time(const Object& program) {
  const std::lock_guard lock(mutex_);
  const protocol::Grant* grant = grant_of_owner(program);
  if (grant == nullptr) return {};
  const bool allowed = grant->max_compile_seconds_per_minute > 0 &&
                       compile_debt_[grant->container] < Clock::now() + kQuotaPeriod;
  if (allowed) return {};
  return fail(EDQUOT,
              "container '{}' has used its compile time; wait, or raise "
              "max_compile_seconds_per_minute in its grant",
              grant->container);
}

void Tenants::charge_compile_time(const Object& program, std::chrono::nanoseconds used) {
  const std::lock_guard lock(mutex_);
  const protocol::Grant* grant = grant_of_owner(program);
  if (grant == nullptr || grant->max_compile_seconds_per_minute == 0) return;
  Clock::time_point& paid_off = compile_debt_[grant->container];
  paid_off = std::max(paid_off, Clock::now()) +
             used * kQuotaPeriod.count() / grant->max_compile_seconds_per_minute;
}

}  // namespace xb::broker
