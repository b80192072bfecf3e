#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "broker/client/call.hpp"
#include "broker/common/turns.hpp"
#include "broker/network/namespace.hpp"
#include "broker/objects/registry.hpp"
#include "broker/tenants/leftovers.hpp"
#include "protocol/policy.hpp"
#include "protocol/workload.hpp"

namespace xb::broker {

// Each container has a tenant, which follows from what its engine says. That sees only the objects
// that it made, and the policy may grant it more than its capabilities do, within quotas. Clients
// of `run` are the host's: they have no grant and no quota, and see every object.
class Tenants {
 public:
  struct Claim {
    static constexpr RecordType kType{"claim", 1};
    ObjectKind kind{};
    u32 id = 0;
    std::string tenant;
    u64 bytes = 0;
    [[nodiscard]] std::string key() const {
      return fmt::format("{}/{}", static_cast<u32>(kind), id);
    }
    XB_WIRE_FIELDS(kind, id, tenant, bytes)
  };

  Tenants(Vault& vault, const Registry& registry) : vault_(vault), registry_(registry) {}

  // Every object is restored by then.
  Result<> restore();
  void set_policy(protocol::Policy policy);
  [[nodiscard]] std::chrono::seconds keep_pins_for() const;

  [[nodiscard]] Result<std::string> tenant_of(const protocol::Workload& workload) const;

  // Makes a new object the caller's. Fails if that would exceed its quota.
  Result<> claim(const Call& call, const Object& object);
  // If a client may have the object's memory mapped, that counts until it is freed.
  void release(const Object& object, const SharedFd& mappable_memory = nullptr);
  // Waits briefly for what is left of the caller's maps, which the dataplane frees a little later.
  void await_leftovers(const Call& call);
  void forget_freed_leftovers();
  // EDQUOT unless the tenant may have programs on so many.
  [[nodiscard]] Result<> check_ports(const std::string& tenant, u32 ports, u64 queues) const;
  // Empty for the host.
  [[nodiscard]] std::string owner_of(const Object& object) const;
  // Null unless it exists and the caller may see it.
  [[nodiscard]] std::shared_ptr<Object> find_visible(const Call& call, ObjectKind kind,
                                                     u32 id) const;
  // Of those that the caller may see, the live object with the lowest id above `id`, or null.
  [[nodiscard]] std::shared_ptr<Object> next_visible(const Call& call, ObjectKind kind,
                                                     u32 id) const;

  [[nodiscard]] bool has_grant(const std::string& tenant) const;
  [[nodiscard]] bool has_grant(const Call& call) const { return has_grant(call.options.container); }
  // The capabilities that count for bpf(), as a mask: the caller's own and those granted.
  Result<u64> capabilities_of(const Call& call) const;
  // EPERM unless a grant lists the interface, or every interface if none is given.
  Result<> require_granted(const Call& call, const std::optional<InterfaceRef>& interface) const;
  // The same, but only of a caller that needs its grant to have CAP_NET_ADMIN.
  Result<> limit_to_granted(const Call& call, const std::optional<InterfaceRef>& interface) const;

  // Runs `compile` at the tenant's expense: EDQUOT while that has used up its time.
  Result<> compile_within_quota(const std::string& tenant, const std::function<void()>& compile);

 private:
  using Clock = std::chrono::steady_clock;

  struct Usage {
    std::set<ObjectKey> objects;
    u64 map_bytes = 0;
    u64 code_bytes = 0;  // Of programs and BTF.
    u64& bytes_of(ObjectKind kind) { return kind == ObjectKind::map ? map_bytes : code_bytes; }
  };

  [[nodiscard]] const protocol::Grant* grant_of(const std::string& tenant) const;

  [[nodiscard]] Result<> check_quota(const Claim& claim) const;
  void enter(Claim claim);

  Vault& vault_;
  const Registry& registry_;
  mutable Mutex mutex_{Rank::table};
  protocol::Policy policy_;
  std::map<ObjectKey, Claim> claims_;
  std::map<std::string, Usage> usage_;
  Leftovers leftovers_{vault_};
  // When each tenant's compile time so far will be paid off, at the rate of its quota.
  std::map<std::string, Clock::time_point> paid_off_;
  // One job at a time, or many could start on the credit for one and take every compiler.
  Turns<std::string> compiling_;
};

}  // namespace xb::broker
