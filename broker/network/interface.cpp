#include "broker/network/interface.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>

namespace xb::broker {

// From <linux/if_bonding.h>, which clashes with <net/if.h>.
constexpr u8 kBondStateBackup = 1;

std::optional<Interface> parse_interface(const NetlinkMessage& message) {
  if (message.type() != RTM_NEWLINK && message.type() != RTM_DELLINK) return std::nullopt;
  const auto link = message.fixed<ifinfomsg>();
  // A bridge reports on its ports with the same message types, in its own family.
  if (!link || link->ifi_family != AF_UNSPEC) return std::nullopt;

  const Attributes attributes = message.attributes<ifinfomsg>();
  const auto number = [&](u16 type) { return attributes.value<u32>(type).value_or(0); };
  Interface interface = {
      .index = static_cast<u32>(link->ifi_index),
      .name = attributes.string(IFLA_IFNAME),
      .kind = attributes.nested(IFLA_LINKINFO).string(IFLA_INFO_KIND),
      .mtu = number(IFLA_MTU),
      .flags = link->ifi_flags,
      .hardware_type = link->ifi_type,
      .rx_queues = number(IFLA_NUM_RX_QUEUES),
      .tx_queues = number(IFLA_NUM_TX_QUEUES),
      .group = number(IFLA_GROUP),
      .promiscuity = number(IFLA_PROMISCUITY),
      .master = number(IFLA_MASTER),
      .master_kind = attributes.nested(IFLA_LINKINFO).string(IFLA_INFO_SLAVE_KIND),
      .kernel_program_id = attributes.nested(IFLA_XDP).value<u32>(IFLA_XDP_PROG_ID).value_or(0),
  };
  if (interface.master_kind == "bond") {
    const Attributes slave = attributes.nested(IFLA_LINKINFO).nested(IFLA_INFO_SLAVE_DATA);
    interface.is_backup_slave = slave.value<u8>(IFLA_BOND_SLAVE_STATE) == kBondStateBackup;
  }
  if (interface.kind == "tun") {
    const Attributes tap = attributes.nested(IFLA_LINKINFO).nested(IFLA_INFO_DATA);
    interface.tap_group = tap.value<u32>(IFLA_TUN_GROUP).value_or(0);
  }
  const ByteView address = attributes.payload(IFLA_ADDRESS);
  std::copy_n(address.begin(), std::min(address.size(), sizeof(interface.address)),
              interface.address);
  return interface;
}

}  // namespace xb::broker
