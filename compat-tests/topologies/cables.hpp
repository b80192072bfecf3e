#pragma once

#include "compat-tests/traffic/rig.hpp"

namespace compat {

// Joins a VethPair's namespaces: by the NICs of `scripts/vm-test --cable` as far as there are any,
// and else by veth.
class Cables {
 public:
  // The first takes the place of v0 and v1.
  explicit Cables(const VethPair& veth) : veth_(veth) {
    if (!has_spare_nic()) return;
    shell("ip link del v0");
    take_nic("v0 address 02:00:00:00:00:01", "v1 address 02:00:00:00:00:02");
    wait_for_carrier(veth.host, "v0");
  }
  Cables(const Cables&) = delete;

  ~Cables() {
    for (u32 cable = 0; cable < taken_; ++cable) {
      give_back(veth_.host, "cable" + std::to_string(cable) + "-near");
      give_back(veth_.peer, "cable" + std::to_string(cable) + "-far");
    }
  }

  // NAME in the host, and NAME-far in the peer.
  void add(const std::string& name) {
    if (has_spare_nic()) return take_nic(name, name + "-far");
    Branch::create(veth_, name, "1500");
  }

  static void wait_for_carrier(const NetworkNamespace& where, const std::string& interface) {
    REQUIRE(wait_until([&] {
      return where.run("ip link show dev " + interface).find("state UP") != std::string::npos;
    }));
  }

  static bool are_nics() { return number_from_environment("TEST_CABLES", 0) > 0; }

 private:
  [[nodiscard]] bool has_spare_nic() const {
    return taken_ < number_from_environment("TEST_CABLES", 0);
  }

  void take_nic(const std::string& near, const std::string& far) {
    const std::string cable = "cable" + std::to_string(taken_++);
    take(veth_.host, cable + "-near", near);
    take(veth_.peer, cable + "-far", far);
  }

  static void take(const NetworkNamespace& into, const std::string& nic, const std::string& as) {
    shell("nsenter -t 1 -n ip link set " + nic + " netns " + into.path());
    into.run("ip link set " + nic + " name " + as + " promisc off addrgenmode none up");
  }

  static void give_back(const NetworkNamespace& from, const std::string& nic) {
    from.run("ip link set " + nic + " netns 1; :");
  }

  const VethPair& veth_;
  u32 taken_ = 0;
};

}  // namespace compat
