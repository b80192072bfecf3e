#pragma once

#include <array>

#include "base/wire.hpp"
#include "protocol/state.hpp"

namespace xb::protocol {

using MacAddress = std::array<u8, 6>;

// What a DPDK device takes over from its interface.
struct DeviceState {
  u32 mtu = 1500;
  bool up = true;
  bool promiscuous = false;
  MacAddress address{};
  bool operator==(const DeviceState&) const = default;
  XB_WIRE_FIELDS(mtu, up, promiscuous, address)
};

// Some drivers change a device only for a privileged process. So the broker leaves this in a file,
// and each new dataplane applies it before it drops its privileges.
struct DeviceStateFile {
  static constexpr u32 kVersion = 1;
  static std::string path(const std::string& broker_directory, const std::string& port) {
    return state::Paths(broker_directory).root + "/device-" + port;
  }

  u32 version = kVersion;
  std::string device;  // As in the settings.
  DeviceState state;
  XB_WIRE_FIELDS(version, device, state)
};

}  // namespace xb::protocol
