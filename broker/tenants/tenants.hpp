#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>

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
  // Of those that the caller may see, the live object with the lowest id above `id`, or null.
  [[nodiscard]] std::shared_ptr<Object> next_visible(const Call& call, ObjectKind kind,
                                                     u32 id) const;

  [[nodiscard]] bool has_grant(const Call& call) const;
  // The capabilities that count for bpf(), as a mask: the caller's own and those granted.
  Result<u64> capabilities_of(const Call& call) const;
  // EPERM unless a grant lists the interface, or every interface if none is given.
  Result<> require_granted(const Call& call, const std::optional<InterfaceRef>& interface) const;
  // The same, but only of a caller that needs its grant to have CAP_NET_ADMIN.
  Result<> limit_to_granted(const Call& call, const std::optional<InterfaceRef>& interface) const;

  // Runs `compile` at the expense of the program's owner: EDQUOT while that has used up its time.
  Result<Bytes> compile_within_quota(const Object& program,
                                     const std::function<Result<Bytes>()>& compile);

 private:
  using Clock = std::chrono::steady_clock;
  using ObjectKey = std::pair<ObjectKind, u32>;
  struct Claim {
    ObjectKind kind{};
    u32 id = 0;
    std::string tenant;
    u64 bytes = 0;
    XB_WIRE_FIELDS(kind, id, tenant, bytes)
  };
  struct Usage {
    std::set<ObjectKey> objects;
    u64 map_bytes = 0;
    u64 code_bytes = 0;  // Of programs and BTF.
    u64& bytes_of(ObjectKind kind) { return kind == ObjectKind::map ? map_bytes : code_bytes; }
  };
  struct CompileAccount {
    // One job at a time, or many could start on the credit for one and take every compiler.
    std::mutex turn;
    // When its compile time so far will be paid off, at the rate of its quota.
    Clock::time_point paid_off;
  };

  [[nodiscard]] const protocol::Grant* grant_of(const std::string& tenant) const;
  [[nodiscard]] const protocol::Grant* grant_of_owner(const Object& object) const;
  [[nodiscard]] Result<> check_quota(const Claim& claim) const;
  void enter(Claim claim);

  Broker& broker_;
  mutable std::mutex mutex_;
  protocol::Policy policy_;
  std::map<ObjectKey, Claim> claims_;
  std::map<std::string, Usage> usage_;
  std::map<std::string, CompileAccount> compile_accounts_;
};

}  // namespace xb::broker
