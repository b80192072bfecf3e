#include "broker/network/netlink_message.hpp"

#include <linux/rtnetlink.h>

#include "base/versions/catch.hpp"
#include "broker/network/interface.hpp"

namespace xb::broker {
namespace {

Bytes link_message(u16 type = RTM_NEWLINK, u8 family = 0) {
  NetlinkRequest message(type, 0, ifinfomsg{.ifi_family = family, .ifi_index = 7});
  message.put(IFLA_IFNAME, "odd");
  message.put_value<u32>(IFLA_MTU, 1);
  const size_t info = message.begin_nest(IFLA_LINKINFO);
  message.put(IFLA_INFO_KIND, "veth");
  message.end_nest(info);
  message.put_value<u32>(IFLA_MTU, 9000);
  return message.bytes();
}

}  // namespace

TEST_CASE("a netlink message reads back as it was built, and the last duplicate counts") {
  const Bytes bytes = link_message();
  const auto interface = parse_interface(split_messages(bytes).at(0));
  REQUIRE(interface);
  CHECK(interface->index == 7);
  CHECK(interface->name == "odd");
  CHECK(interface->kind == "veth");
  CHECK(interface->mtu == 9000);
}

TEST_CASE("a bridge's report on a port is no news of the interface") {
  constexpr u8 kBridgeFamily = 7;
  const Bytes bytes = link_message(RTM_DELLINK, kBridgeFamily);
  CHECK_FALSE(parse_interface(split_messages(bytes).at(0)));
}

TEST_CASE("a datagram ends at the first message with a false length") {
  const Bytes one = link_message();
  Bytes datagram = one;
  datagram.insert(datagram.end(), one.begin(), one.end());
  CHECK(split_messages(datagram).size() == 2);

  const u32 length = GENERATE_COPY(0U, 15U, static_cast<u32>(one.size()) + 1, 0x80000000U, ~0U);
  std::memcpy(&datagram[one.size()], &length, sizeof(length));
  CHECK(split_messages(datagram).size() == 1);
}

TEST_CASE("attributes end at the first with a false length") {
  Bytes bytes = link_message();
  const size_t second_attribute = NLMSG_LENGTH(sizeof(ifinfomsg)) + 8;
  const u16 length = GENERATE(0, 3, 0xffff);
  std::memcpy(&bytes[second_attribute], &length, sizeof(length));
  const Attributes attributes = split_messages(bytes).at(0).attributes<ifinfomsg>();
  CHECK(attributes.all().size() == 1);
  CHECK_FALSE(attributes.value<u32>(IFLA_MTU));
  CHECK_FALSE(attributes.value<u64>(IFLA_IFNAME));
}

TEST_CASE("a message too short for its fixed part has no attributes") {
  const Bytes bytes = NetlinkRequest(RTM_NEWLINK, 0, u32{0}).bytes();
  const NetlinkMessage message = split_messages(bytes).at(0);
  CHECK_FALSE(message.fixed<ifinfomsg>());
  CHECK(message.attributes<ifinfomsg>().all().empty());
}

}  // namespace xb::broker
