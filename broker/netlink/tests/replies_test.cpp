#include "broker/netlink/replies.hpp"

#include <linux/rtnetlink.h>

#include "base/versions/catch.hpp"
#include "broker/netlink/ack.hpp"

namespace xb::broker {
namespace {

// As the kernel reports an interface with that program in native mode, or with none.
Bytes reported_link(int index, u32 program_id) {
  NetlinkRequest members(nlmsghdr{});
  if (program_id != 0) members.put_value(IFLA_XDP_DRV_PROG_ID, program_id);
  members.put_value<u8>(IFLA_XDP_ATTACHED, program_id != 0 ? XDP_ATTACHED_DRV : XDP_ATTACHED_NONE);
  if (program_id != 0) members.put_value(IFLA_XDP_PROG_ID, program_id);

  NetlinkRequest link(RTM_NEWLINK, 0, ifinfomsg{.ifi_index = index});
  link.put(IFLA_IFNAME, "v0");
  link.put(IFLA_XDP, ByteView(members.bytes()).subspan(sizeof(nlmsghdr)));
  link.put_value<u32>(IFLA_MTU, 1500);
  return link.bytes();
}

Bytes joined(std::initializer_list<Bytes> messages) {
  Bytes datagram;
  for (const Bytes& message : messages)
    datagram.insert(datagram.end(), message.begin(), message.end());
  return datagram;
}

// The kernel's answer to a request of a type that it does not know.
Bytes refused_by_kernel(const Bytes& request, bool capped) {
  return build_ack(split_messages(request).at(0), fail(EOPNOTSUPP), {.capped = capped});
}

const XdpView kAllRunProgram5 = [](const KernelXdp&) { return XdpState{.program_id = 5}; };

}  // namespace

TEST_CASE("a reply shows our program, hides the steering one and leaves a stranger's") {
  const XdpView view = [](const KernelXdp& kernel) -> std::optional<XdpState> {
    if (kernel.interface_index == 1) return XdpState{.program_id = 5};
    return kernel.program_id == 900 ? std::optional(XdpState{}) : std::nullopt;
  };
  const Bytes datagram =
      joined({reported_link(1, 900), reported_link(2, 900), reported_link(3, 77)});
  CHECK(rewrite_datagram(datagram, 0, 4096, view).bytes ==
        joined({reported_link(1, 5), reported_link(2, 0), reported_link(3, 77)}));
}

TEST_CASE("a datagram that outgrows the client's buffer is split between messages") {
  const Bytes datagram = joined({reported_link(1, 0), reported_link(2, 0), reported_link(3, 0)});
  const Portion first = rewrite_datagram(datagram, 0, datagram.size(), kAllRunProgram5);
  CHECK(first.bytes == joined({reported_link(1, 5), reported_link(2, 5)}));
  const Portion second =
      rewrite_datagram(datagram, first.next_message, datagram.size(), kAllRunProgram5);
  CHECK(second.bytes == reported_link(3, 5));
  CHECK(second.next_message == 0);
}

TEST_CASE("a peek into no buffer learns the size of the whole rewritten datagram") {
  const Bytes datagram = joined({reported_link(1, 0), reported_link(2, 0)});
  CHECK(rewrite_datagram(datagram, 0, 0, kAllRunProgram5).bytes.size() ==
        2 * reported_link(1, 5).size());
}

TEST_CASE("an ACK comes out of its envelope whole, and no other refusal is taken for one") {
  const Bytes request = reported_link(1, 0);
  const Bytes ack = build_ack(split_messages(request).at(0), fail(EBUSY, "why"), {7, false, true});
  const auto received = [](const Bytes& datagram) {
    return rewrite_datagram(datagram, 0, 4096, kAllRunProgram5).bytes;
  };
  CHECK(received(refused_by_kernel(wrap_in_envelope(ack), false)) == ack);
  CHECK(received(ack) == ack);
  const Bytes emptied = refused_by_kernel(wrap_in_envelope(ack), true);
  CHECK(received(emptied) == emptied);
}

}  // namespace xb::broker
