#include "broker/netlink/replies.hpp"

#include <linux/rtnetlink.h>

#include "broker/netlink/ack.hpp"
#include "broker/ports/pass_device.hpp"

namespace xb::broker {
namespace {

// In the kernel's order. An offloaded program is the kernel's own, and stays in view.
void put_xdp(NetlinkRequest& reply, const XdpState& state, u32 offloaded_id) {
  NetlinkRequest members(nlmsghdr{});
  u8 attached = XDP_ATTACHED_NONE;
  if (state.program_id != 0) {
    members.put_value(state.mode == XdpMode::generic ? IFLA_XDP_SKB_PROG_ID : IFLA_XDP_DRV_PROG_ID,
                      state.program_id);
    attached = static_cast<u8>(state.mode);
  }
  if (offloaded_id != 0) {
    members.put_value(IFLA_XDP_HW_PROG_ID, offloaded_id);
    attached = state.program_id != 0 ? XDP_ATTACHED_MULTI : XDP_ATTACHED_HW;
  }
  members.put_value(IFLA_XDP_ATTACHED, attached);
  if (attached != XDP_ATTACHED_NONE && attached != XDP_ATTACHED_MULTI) {
    members.put_value(IFLA_XDP_PROG_ID, state.program_id != 0 ? state.program_id : offloaded_id);
  }
  // The kernel leaves NLA_F_NESTED off this one, and some readers compare the type unmasked.
  reply.put(IFLA_XDP, ByteView(members.bytes()).subspan(sizeof(nlmsghdr)));
}

std::optional<Bytes> rewrite_link(const NetlinkMessage& reply, const XdpView& view) {
  const Attributes attributes = reply.attributes<ifinfomsg>();
  const auto xdp = attributes.find(IFLA_XDP);
  if (!xdp) return std::nullopt;
  const auto id_in = [&](u16 type) {
    return Attributes(xdp->payload).value<u32>(type).value_or(0);
  };
  const auto state = view({
      .interface_index = static_cast<u32>(reply.fixed<ifinfomsg>()->ifi_index),
      .netnsid = attributes.value<i32>(IFLA_TARGET_NETNSID),
      .program_id = std::max(id_in(IFLA_XDP_DRV_PROG_ID), id_in(IFLA_XDP_SKB_PROG_ID)),
  });
  if (!state) return std::nullopt;

  NetlinkRequest rewritten(reply.header);
  rewritten.append(reply.payload().first(sizeof(ifinfomsg)));
  for (const Attribute& attribute : attributes.all()) {
    if (attribute.type == IFLA_XDP) {
      put_xdp(rewritten, *state, id_in(IFLA_XDP_HW_PROG_ID));
    } else {
      rewritten.append(attribute.whole);
    }
  }
  return rewritten.bytes();
}

// Notifications stay: a client that has polled would wait for ever for one that we left out.
bool lists_pass_device(const NetlinkMessage& reply) {
  return reply.type() == RTM_NEWLINK && reply.has_flag(NLM_F_MULTI) && is_about_pass_device(reply);
}

}  // namespace

std::optional<Bytes> rewrite_reply(const NetlinkMessage& reply, const XdpView& view) {
  if (reply.type() == RTM_NEWLINK || reply.type() == RTM_DELLINK) return rewrite_link(reply, view);
  if (const auto ack = unwrap_envelope(reply)) return Bytes(ack->begin(), ack->end());
  return std::nullopt;
}

Portion rewrite_datagram(ByteView datagram, u32 first_message, u64 room, const XdpView& view) {
  const std::vector<NetlinkMessage> messages = split_messages(datagram);
  if (messages.empty()) return {Bytes(datagram.begin(), datagram.end())};
  const bool may_split = datagram.size() <= room || first_message != 0;
  Portion portion;
  for (u32 index = first_message; index < messages.size(); ++index) {
    if (lists_pass_device(messages[index])) continue;
    const auto rewritten = rewrite_reply(messages[index], view);
    const ByteView message = rewritten ? ByteView(*rewritten) : messages[index].bytes;
    const size_t start = NLMSG_ALIGN(portion.bytes.size());
    if (may_split && start != 0 && start + message.size() > room) {
      portion.next_message = index;
      break;
    }
    portion.bytes.resize(start);
    portion.bytes.insert(portion.bytes.end(), message.begin(), message.end());
  }
  return portion;
}

}  // namespace xb::broker
