#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "broker/peers/bpffs_link.hpp"
#include "protocol/workload.hpp"

namespace xb::broker {

// Keeps a bpffs between a container's runs. One belongs to a container or pod, and goes when the
// engine removes that. One that stands for the host's belongs to a tenant, and goes once that has
// been idle for some time.
class KeptPins {
 public:
  struct Record {
    static constexpr RecordType kType{"kept-pins", 1};
    std::string name;
    std::string tenant;  // Empty unless it stands for the host's.
    u64 device = 0;
    SharedFd context;  // It keeps the file system alive while that has no mount.
    SharedFd owner;    // Of the last container that got it; see protocol::Workload.
    [[nodiscard]] std::string key() const { return name; }
    XB_WIRE_FIELDS(name, tenant, device, context, owner)
  };

  KeptPins(Vault& vault, const BpffsLink& bpffs) : vault_(vault), bpffs_(bpffs) {}

  Result<> restore();
  // A detached mount of the workload's bpffs.
  Result<Fd> mount_for(const std::string& tenant, const protocol::Workload& workload);
  // Lets go of those whose owner is gone, or whose tenant has not been active for `patience`.
  void collect(const std::function<bool(const std::string& tenant)>& is_active,
               std::chrono::seconds patience);

 private:
  using Clock = std::chrono::steady_clock;
  struct Kept {
    Record record;
    Clock::time_point last_used = Clock::now();
  };

  [[nodiscard]] Result<SharedFd> open_context(u64 device) const;

  Vault& vault_;
  const BpffsLink& bpffs_;
  Mutex mutex_{Rank::attaching};
  std::map<std::string, Kept> kept_;
};

}  // namespace xb::broker
