#pragma once

#include "broker/network/networks.hpp"
#include "broker/routing/mirror.hpp"
#include "broker/state/vault.hpp"

namespace xb::broker {

// What fib_lookup and check_mtu need of every namespace in use, once a program calls either.
class Mirrors {
 public:
  struct Record {
    static constexpr RecordType kType{"mirroring", 1};
    bool is_on = true;
    [[nodiscard]] static const char* key() { return ""; }
    XB_WIRE_FIELDS(is_on)
  };

  Mirrors(Vault& vault, Networks& networks, DataplaneLink& dataplane)
      : vault_(vault), networks_(networks), dataplane_(dataplane) {}

  Result<> restore();
  // Tells a new dataplane.
  void resync();
  void wait_until_built();

  // These two return once the dataplane has the mirrors.
  Result<> turn_on();
  void on_used(const std::shared_ptr<NetworkNamespace>& network);
  void on_abandoned(u64 network_id);

  // The client's namespace, once its mirror shows every change so far. Null if we mirror nothing.
  Result<std::shared_ptr<NetworkNamespace>> current_for(const Client& client);

 private:
  Result<std::shared_ptr<Mirror>> mirror_of(const std::shared_ptr<NetworkNamespace>& network);

  Vault& vault_;
  Networks& networks_;
  DataplaneLink& dataplane_;
  std::atomic<bool> is_on_ = false;
  Mutex mutex_{Rank::table};
  std::map<u64, std::shared_ptr<Mirror>> mirrors_;
};

}  // namespace xb::broker
