#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "broker/calls/call.hpp"
#include "broker/network/namespace.hpp"
#include "broker/objects/object.hpp"
#include "protocol/policy.hpp"

namespace xb::broker {

// Each container is a tenant, known by the name that its runtime gave. It sees only the objects
// that it made, and the policy may grant it more than its capabilities do, within quotas. Clients
// of `run` are the host's: they have no grant and no quota, and see every object.
class Tenants {
 public:
  explicit Tenants(Broker& broker) : broker_(broker) {}

  // Every object is restored by then.
  Result<> restore();
  void set_policy(protocol::Policy policy);

  // Makes a new object the caller's. Fails if that would exceed its quota.
  Result<> claim(const Call& call, const Object& object);
  void release(ObjectKind kind, u32 id);
  // Empty for the host.
  [[nodiscard]] std::string owner_of(const Object& object) const;
  [[nodiscard]] bool may_see(const Call& call, const Object& object) const;

  [[nodiscard]] bool has_grant(const Call& call) const;
  // The capabilities that count for bpf(), as a mask: the caller's own and those granted.
  Result<u64> capabilities_of(const Call& call) const;
  // EPERM unless a grant lists the interface, or every interface if none is given.
  Result<> require_granted(const Call& call, const std::optional<InterfaceRef>& interface) const;
  // The same, but only of a caller that needs its grant to have CAP_NET_ADMIN.
  Result<> limit_to_granted(const Call& call, const std::optional<InterfaceRef>& interface) const;

  // EDQUOT while the owner of the program has used up its compile time.
  Result<> check_compile_time(const Object& program);
  void charge_compile_time(const Object& program, std::chrono::nanoseconds used);

 private:
  using Clock = std::chrono::steady_clock;
  using ObjectKey = std::pair<ObjectKind, u32>;
  struct Claim {
    ObjectKind kind{};
    u32 id = 0;
    std::string tenant;
    u64 map_bytes = 0;
    XB_WIRE_FIELDS(kind, id, tenant, map_bytes)
  };
  struct Usage {
    u32 objects = 0;
    u64 map_bytes = 0;
  };

  [[nodiscard]] const protocol::Grant* grant_of(const std::string& tenant) const;
  [[nodiscard]] const protocol::Grant* grant_of_owner(const Object& object) const;
  void enter(Claim claim);

  Broker& broker_;
  mutable std::mutex mutex_;
  protocol::Policy policy_;
  std::map<ObjectKey, Claim> claims_;
  std::map<std::string, Usage> usage_;
  // When each tenant's compile time so far will be paid off, at the rate of its quota.
  std::map<std::string, Clock::time_point> compile_debt_;
};

}  // namespace xb::broker
