#include "broker/tenants/tenants.hpp"

#include <linux/capability.h>

#include <algorithm>
#include <thread>

namespace xb::broker {
namespace {

constexpr std::chrono::seconds kQuotaPeriod(60);
// For a grant's programs and BTF together. The largest BTF is 16 MiB, and the longest program 8.
constexpr u64 kMaxCodeBytes = u64{256} << 20;

constexpr size_t kMaxNameLength = 255;

bool is_name(const std::string& name) {
  return !name.empty() && name.size() <= kMaxNameLength &&
         std::none_of(name.begin(), name.end(), [](u8 letter) { return letter < ' '; });
}

// 0 if it does not, and the more the closer.
size_t closeness(const protocol::Grant& grant, const protocol::Workload& pod) {
  if (grant.pod_namespace != pod.pod_namespace) return 0;
  if (grant.pod == pod.name) return SIZE_MAX;
  const std::string_view start(grant.pod.data(), grant.pod.size() - 1);
  return grant.pod.ends_with('*') && pod.name.starts_with(start) ? grant.pod.size() : 0;
}

bool lists(const protocol::Grant& grant, std::string_view name) {
  return std::find(grant.interfaces.begin(), grant.interfaces.end(), name) !=
         grant.interfaces.end();
}

}  // namespace

Result<> Tenants::restore() {
  TRY(leftovers_.restore());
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

std::chrono::seconds Tenants::keep_pins_for() const {
  const std::lock_guard lock(mutex_);
  return std::chrono::seconds(policy_.keep_pins_seconds);
}

// A pod's replacement has another name. So the pods of one grant are one tenant, and so are those
// of a namespace that have none and share the host's pins.
Result<std::string> Tenants::tenant_of(const protocol::Workload& workload) const {
  if (!is_name(workload.name) || workload.name.starts_with(protocol::kPodTenantPrefix)) {
    return fail(EINVAL, "a container's name has 1 to {} printable bytes, and no '{}' in front",
                kMaxNameLength, protocol::kPodTenantPrefix);
  }
  if (workload.pod_namespace.empty()) return workload.name;
  if (!is_name(workload.pod_namespace)) return fail(EINVAL, "the pod has no valid namespace");
  std::string tenant = protocol::pod_tenant(workload.pod_namespace,
                                            workload.mounts_hosts_bpffs ? "*" : workload.name);
  size_t closest = 0;
  const std::lock_guard lock(mutex_);
  for (const protocol::Grant& grant : policy_.grants) {
    if (closeness(grant, workload) <= closest) continue;
    closest = closeness(grant, workload);
    tenant = grant.tenant();
  }
  return tenant;
}

const protocol::Grant* Tenants::grant_of(const std::string& tenant) const {
  const auto found =
      std::find_if(policy_.grants.begin(), policy_.grants.end(),
                   [&](const protocol::Grant& grant) { return grant.tenant() == tenant; });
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
  const u64 map_bytes = used.map_bytes + leftovers_.bytes_of(claim.tenant) + claim.bytes;
  if (claim.kind == ObjectKind::map && map_bytes > grant->max_map_bytes) {
    return fail(ENOMEM,
                "container '{}' would have {} bytes of maps, with those that it still has mapped; "
                "raise max_map_bytes in its grant",
                claim.tenant, map_bytes);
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

void Tenants::release(const Object& object, const SharedFd& mappable_memory) {
  const std::lock_guard lock(mutex_);
  const auto claim = claims_.extract(object.key());
  if (!claim) return;
  if (mappable_memory && grant_of(claim.mapped().tenant) != nullptr) {
    const Result<> added =
        leftovers_.add(claim.mapped().tenant, claim.mapped().bytes, *mappable_memory);
    if (!added) log::warning("{}", added.error().text());
  }
  vault_.forget(Claim::kType, claim.mapped().key());
  Usage& usage = usage_[claim.mapped().tenant];
  usage.bytes_of(object.kind()) -= claim.mapped().bytes;
  usage.objects.erase(claim.key());
  if (usage.objects.empty()) usage_.erase(claim.mapped().tenant);
}

void Tenants::await_leftovers(const Call& call) {
  constexpr int kLooks = 50;
  for (int look = 0; look < kLooks; ++look) {
    {
      const std::lock_guard lock(mutex_);
      leftovers_.forget_freed();
      if (leftovers_.bytes_of(call.options.container) == 0) return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Tenants::forget_freed_leftovers() {
  const std::lock_guard lock(mutex_);
  leftovers_.forget_freed();
}

bool Tenants::has_grant(const std::string& tenant) const {
  const std::lock_guard lock(mutex_);
  return grant_of(tenant) != nullptr;
}

Result<> Tenants::check_ports(const std::string& tenant, u32 ports, u64 queues) const {
  const std::lock_guard lock(mutex_);
  const protocol::Grant* grant = grant_of(tenant);
  if (grant != nullptr && ports > grant->max_ports) {
    return fail(EDQUOT, "container '{}' would have {} ports; raise max_ports in its grant", tenant,
                ports);
  }
  if (grant != nullptr && queues > grant->max_queues) {
    return fail(EDQUOT, "container '{}' would have {} queues; raise max_queues in its grant",
                tenant, queues);
  }
  return {};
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

Result<u64> Tenants::capabilities_of(const Call& call) const {
  u64 capabilities = TRY(call.client.credentials())->capabilities();
  if (!call.options.profile_allows_bpf) capabilities = 0;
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
  return fail(EPERM, "the grant of container '{}' does not list interface '{}'", grant->tenant(),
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
