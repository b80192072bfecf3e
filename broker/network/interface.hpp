#pragma once

#include <optional>
#include <string>

#include "base/types.hpp"
#include "broker/network/netlink_message.hpp"

namespace xb::broker {

struct Interface {
  u32 index = 0;
  std::string name;
  std::string kind;  // Such as "veth"; empty for hardware and loopback.
  u32 mtu = 0;
  u32 flags = 0;          // IFF_*
  u16 hardware_type = 0;  // ARPHRD_*
  u8 address[6] = {};
  u32 rx_queues = 0;  // Allocated; fewer may be in use.
  u32 tx_queues = 0;
  u32 group = 0;
  u32 promiscuity = 0;  // How many want it promiscuous: a user, a bridge, a macvlan, a capture.
  u32 master = 0;
  std::string master_kind;
  bool is_backup_slave = false;  // Its bond does not send by it.
  u32 kernel_program_id = 0;     // What the kernel's own XDP hook holds.
  u32 tap_group = 0;             // The group that may open it, if it is a tap.
};

// Nothing unless it is an RTM_NEWLINK or RTM_DELLINK about the interface itself.
std::optional<Interface> parse_interface(const NetlinkMessage& message);

}  // namespace xb::broker
