#include "broker/tenants/tenants.hpp"

#include <linux/capability.h>

#include <algorithm>

#include "broker/maps/map.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/btf.hpp"
#include "broker/programs/program.hpp"
#include "broker/supervisor/vault.hpp"

namespace xb::broker {
namespace {

constexpr std::string_view kClaimPrefix = "claim/";
constexpr std::chrono::seconds kQuotaPeriod(60);
// For a grant's programs and BTF together. The largest BTF is 16 MiB, and the longest program 8.
constexpr u64 kMaxCodeBytes = u64{256} << 20;

std::string claim_key(ObjectKind kind, u32 id) {
  return fmt::format("{}{}{}", kClaimPrefix, record_prefix(kind), id);
}

u64 size_of(const Object& object) {
  switch (object.kind()) {
    case ObjectKind::map:
      return runtime::memory_size(static_cast<const Map&>(object).shape());
    case ObjectKind::program:
      return encode(static_cast<const Program&>(object).record()).bytes.size();
    case ObjectKind::btf:
      return static_cast<const Btf&>(object).blob()->size();
    default:
      return 0;
  }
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
  Claim claim{object.kind(), object.id(), tenant, size_of(object)};
  const std::lock_guard lock(mutex_);
  TRY(check_quota(claim));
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
  usage.bytes_of(kind) -= claim.mapped().bytes;
  usage.objects.erase(claim.key());
  if (usage.objects.empty()) usage_.erase(claim.mapped().tenant);
}

std::string Tenants::owner_of(const Object& object) const {
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.find({object.kind(), object.id()});
  return claim == claims_.end() ? std::string() : claim->second.tenant;
}

bool Tenants::may_see(const Call& call, const Object& object) const {
  return call.options.container.empty() || call.options.container == owner_of(object);
}

std::shared_ptr<Object> Tenants::next_visible(const Call& call, ObjectKind kind, u32 id) const {
  if (call.options.container.empty()) return broker_.registry->next(kind, id);
  const std::lock_guard lock(mutex_);
  const auto usage = usage_.find(call.options.container);
  if (usage == usage_.end()) return nullptr;
  const std::set<ObjectKey>& own = usage->second.objects;
  for (auto key = own.upper_bound({kind, id}); key != own.end() && key->first == kind; ++key) {
    if (auto object = broker_.registry->find(kind, key->second)) return object;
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

Result<Bytes> Tenants::compile_within_quota(const Object& program,
                                            const std::function<Result<Bytes>()>& compile) {
  std::unique_lock lock(mutex_);
  const protocol::Grant* current = grant_of_owner(program);
  if (current == nullptr) {
    lock.unlock();
    return compile();
  }
  const protocol::Grant grant = *current;
  CompileAccount& account = compile_accounts_[grant.container];
  lock.unlock();

  const std::lock_guard turn(account.turn);
  const Clock::time_point start = Clock::now();
  if (grant.max_compile_seconds_per_minute == 0 || account.paid_off >= start + kQuotaPeriod) {
    return fail(EDQUOT,
                "container '{}' has used its compile time; wait, or raise "
                "max_compile_seconds_per_minute in its grant",
                grant.container);
  }
  Result<Bytes> object = compile();
  const Clock::time_point end = Clock::now();
  account.paid_off = std::max(account.paid_off, end) +
                     (end - start) * kQuotaPeriod.count() / grant.max_compile_seconds_per_minute;
  return object;
}

}  // namespace xb::broker
