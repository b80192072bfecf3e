#pragma once

#include <map>

#include "broker/network/namespace.hpp"

namespace xb::broker {

// Asks an interface's driver.
class Ethtool {
 public:
  struct Feature {
    u32 bit = 0;
    bool is_on = false;
    bool can_change = false;
  };

  static Result<Ethtool> open(const NetworkNamespace& network, const Interface& interface);

  // `command` is one of the structs of linux/ethtool.h.
  Result<> ask(void* command) const;
  // Empty if it does not say.
  [[nodiscard]] std::string driver() const;
  // By the kernel's names, such as "rx-vlan-hw-parse".
  [[nodiscard]] Result<std::map<std::string, Feature>> features() const;
  Result<> set_feature(const std::string& name, bool on) const;
  [[nodiscard]] bool has_gro() const;
  // What `ethtool -S` shows.
  [[nodiscard]] Result<std::map<std::string, u64>> statistics() const;

 private:
  Fd socket_;
  std::string name_;
};

}  // namespace xb::broker
