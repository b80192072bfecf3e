#include "broker/tenants/tenants.hpp"

#include <linux/capability.h>

#include <algorithm>

namespace xb::broker {
namespace {

constexpr std::chrono::seconds kQuotaPeriod(60);
// For a grant's programs and BTF together. The largest BTF is 16 MiB, and the longest program 8.
constexpr u64 kMaxCodeBytes = u64{256} << 20;

bool lists(const protocol::Grant& grant, std::string_view name) {
  return std::find(grant.interfaces.begin(), grant.interfaces.end(), name) !=
         grant.interfaces.end();
}

}  // namespace

Result<> Tenants::restore() {
  return vault_.restore<Claim>([&](Claim claim) -> Result<> {
    if (!registry_.find(claim.kind, claim.id)) return fail(ESTALE);
    const std::lock_guard lock(mutex_);
    enter(std::move(claim));
    return {};
  });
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

Result<> Tenants::check_quota(const Claim& claim) const {
  const protocol::Grant* grant = grant_of(claim.tenant);
  if (grant == nullptr) return {};
  const Usage nothing;
  const Usage& used = usage_.contains(claim.tenant) ? usage_.at(claim.tenant) : nothing;
  if (used.objects.size() >= grant->max_objects) {
    return fail(EDQUOT, "container '{}' has its {} objects; raise max_objects in its grant",
                claim.tenant, grant->max_objects);
  }
  if (claim.kind == ObjectKind::map && used.map_bytes + claim.bytes > grant->max_map_bytes) {
    return fail(ENOMEM,
                "container '{}' would have {} bytes of maps; raise max_map_bytes in its grant",
                claim.tenant, used.map_bytes + claim.bytes);
  }
  if (claim.kind != ObjectKind::map && used.code_bytes + claim.bytes > kMaxCodeBytes) {
    return fail(ENOMEM, "container '{}' would have more than {} MiB of programs and BTF",
                claim.tenant, kMaxCodeBytes >> 20);
  }
  return {};
}

void Tenants::enter(Claim claim) {
  const ObjectKey key(claim.kind, claim.id);
  Usage& usage = usage_[claim.tenant];
  usage.objects.insert(key);
  usage.bytes_of(claim.kind) += claim.bytes;
  claims_.emplace(key, std::move(claim));
}

Result<> Tenants::claim(const Call& call, const Object& object) {
  const std::string& tenant = call.options.container;
  if (tenant.empty()) return {};
  Claim claim{object.kind(), object.id(), tenant, object.charged_bytes()};
  const std::lock_guard lock(mutex_);
  TRY(check_quota(claim));
  TRY(vault_.keep(claim));
  enter(std::move(claim));
  return {};
}

void Tenants::release(const Object& object) {
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.extract(object.key());
  if (!claim) return;
  vault_.forget(Claim::kType, claim.mapped().key());
  Usage& usage = usage_[claim.mapped().tenant];
  usage.bytes_of(object.kind()) -= claim.mapped().bytes;
  usage.objects.erase(claim.key());
  if (usage.objects.empty()) usage_.erase(claim.mapped().tenant);
}

std::string Tenants::owner_of(const Object& object) const {
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.find(object.key());
  return claim == claims_.end() ? std::string() : claim->second.tenant;
}

std::shared_ptr<Object> Tenants::find_visible(const Call& call, ObjectKind kind, u32 id) const {
  const std::string& tenant = call.options.container;
  auto object = registry_.find(kind, id);
  return object && (tenant.empty() || tenant == owner_of(*object)) ? object : nullptr;
}

std::shared_ptr<Object> Tenants::next_visible(const Call& call, ObjectKind kind, u32 id) const {
  if (call.options.container.empty()) return registry_.next(kind, id);
  const std::lock_guard lock(mutex_);
  const auto usage = usage_.find(call.options.container);
  if (usage == usage_.end()) return nullptr;
  const std::set<ObjectKey>& own = usage->second.objects;
  for (auto key = own.upper_bound({kind, id}); key != own.end() && key->first == kind; ++key) {
    if (auto object = registry_.find(kind, key->second)) return object;
  }
  return nullptr;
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

Result<> Tenants::compile_within_quota(const std::string& tenant,
                                       const std::function<void()>& compile) {
  std::unique_lock lock(mutex_);
  const protocol::Grant* grant = grant_of(tenant);
  const u32 seconds = grant != nullptr ? grant->max_compile_seconds_per_minute : 0;
  Clock::time_point* paid_off = grant != nullptr ? &paid_off_[tenant] : nullptr;
  lock.unlock();
  if (paid_off == nullptr) {
    compile();
    return {};
  }
  const auto turn = compiling_.take(tenant);
  const Clock::time_point start = Clock::now();
  if (seconds == 0 || *paid_off >= start + kQuotaPeriod) {
    return fail(EDQUOT,
                "container '{}' has used its compile time; wait, or raise "
                "max_compile_seconds_per_minute in its grant",
                tenant);
  }
  compile();
  const Clock::time_point end = Clock::now();
  *paid_off = std::max(*paid_off, end) + (end - start) * kQuotaPeriod.count() / seconds;
  return {};
}

}  // namespace xb::broker
