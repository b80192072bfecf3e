#include "broker/netlink/requests.hpp"

#include <linux/lwtunnel.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>
#include <linux/seg6_local.h>
#include <linux/tc_act/tc_bpf.h>
#include <sys/socket.h>

#include <algorithm>

namespace xb::broker {
namespace {

// The attributes of a link that name no fd, process or other namespace.
constexpr u16 kPlainLinkAttributes[] = {
    IFLA_UNSPEC,      IFLA_ADDRESS,      IFLA_BROADCAST,    IFLA_IFNAME,
    IFLA_ALT_IFNAME,  IFLA_MTU,          IFLA_LINK,         IFLA_MASTER,
    IFLA_TXQLEN,      IFLA_OPERSTATE,    IFLA_LINKMODE,     IFLA_IFALIAS,
    IFLA_GROUP,       IFLA_AF_SPEC,      IFLA_EXT_MASK,     IFLA_CARRIER,
    IFLA_PROTO_DOWN,  IFLA_GSO_MAX_SEGS, IFLA_GSO_MAX_SIZE, IFLA_GRO_MAX_SIZE,
    IFLA_VFINFO_LIST, IFLA_PROMISCUITY,  IFLA_PAD,          IFLA_PROTO_DOWN_REASON,
};

// Where each of tc's classifiers keeps its actions.
constexpr std::pair<std::string_view, u16> kActionLists[] = {
    {"basic", TCA_BASIC_ACT}, {"bpf", TCA_BPF_ACT},           {"flower", TCA_FLOWER_ACT},
    {"fw", TCA_FW_ACT},       {"matchall", TCA_MATCHALL_ACT}, {"u32", TCA_U32_ACT}};

bool is_plain(const Attribute& attribute) {
  return std::count(std::begin(kPlainLinkAttributes), std::end(kPlainLinkAttributes),
                    attribute.type) != 0;
}

Failure not_together_with_xdp(const char* what, u16 type) {
  return fail(EOPNOTSUPP, "xdp-broker cannot handle {} {} together with IFLA_XDP; send them apart",
              what, type);
}

// The kernel's policy for what IFLA_XDP holds.
Result<> check_xdp_member(const Attribute& member) {
  const auto too_short = [] { return fail(ERANGE, "Attribute failed policy validation"); };
  switch (member.type) {
    case IFLA_XDP_FD:
    case IFLA_XDP_FLAGS:
    case IFLA_XDP_PROG_ID:
      return member.payload.size() < sizeof(u32) ? too_short() : Result<>{};
    case IFLA_XDP_ATTACHED:
      return member.payload.empty() ? too_short() : Result<>{};
    case IFLA_XDP_EXPECTED_FD:
      return member.payload.size() != sizeof(i32) ? fail(EINVAL) : Result<>{};
    default:
      return {};
  }
}

bool only_reads_own_namespace(const NetlinkMessage& message) {
  constexpr u16 kKindMask = 3;
  if ((message.type() & kKindMask) != (RTM_GETLINK & kKindMask)) return false;
  // These can name an fd, a process or another namespace.
  switch (message.type()) {
    case RTM_GETNSID:
      return false;
    case RTM_GETLINK:
      return !message.attributes<ifinfomsg>().has(IFLA_TARGET_NETNSID);
    case RTM_GETADDR:
      return !message.attributes<ifaddrmsg>().has(IFA_TARGET_NETNSID);
    default:
      return true;
  }
}

}  // namespace

bool is_xdp_request(const NetlinkMessage& message) {
  // This can only create an interface or fail, and the kernel then ignores IFLA_XDP.
  if (message.type() == RTM_NEWLINK && message.has_flag(NLM_F_CREATE) &&
      message.has_flag(NLM_F_EXCL))
    return false;
  return (message.type() == RTM_NEWLINK || message.type() == RTM_SETLINK) &&
         message.has_flag(NLM_F_REQUEST) && message.attributes<ifinfomsg>().has(IFLA_XDP);
}

std::vector<u32> program_fds_in(const NetlinkMessage& message) {
  std::vector<u32> fds;
  if (!message.has_flag(NLM_F_REQUEST)) return fds;
  const auto add = [&](const Attributes& attributes, u16 type) {
    if (const auto fd = attributes.value<u32>(type)) fds.push_back(*fd);
  };
  const auto add_actions = [&](const Attributes& list) {
    for (const Attribute& entry : list.all()) {
      const Attributes action(entry.payload);
      if (action.string(TCA_ACT_KIND) == "bpf") add(action.nested(TCA_ACT_OPTIONS), TCA_ACT_BPF_FD);
    }
  };
  if (message.type() == RTM_NEWACTION)
    add_actions(message.attributes<tcamsg>().nested(TCA_ACT_TAB));
  if (message.type() == RTM_NEWTFILTER) {
    const std::string kind = message.attributes<tcmsg>().string(TCA_KIND);
    const Attributes options = message.attributes<tcmsg>().nested(TCA_OPTIONS);
    if (kind == "bpf") add(options, TCA_BPF_FD);
    for (const auto& [classifier, actions] : kActionLists) {
      if (kind == classifier) add_actions(options.nested(actions));
    }
  }
  if (message.type() == RTM_NEWROUTE) {
    const Attributes route = message.attributes<rtmsg>();
    const Attributes encapsulation = route.nested(RTA_ENCAP);
    const u16 type = route.value<u16>(RTA_ENCAP_TYPE).value_or(LWTUNNEL_ENCAP_NONE);
    if (type == LWTUNNEL_ENCAP_SEG6_LOCAL)
      add(encapsulation.nested(SEG6_LOCAL_BPF), SEG6_LOCAL_BPF_PROG);
    for (const u16 hook : {LWT_BPF_IN, LWT_BPF_OUT, LWT_BPF_XMIT}) {
      if (type == LWTUNNEL_ENCAP_BPF) add(encapsulation.nested(hook), LWT_BPF_PROG_FD);
    }
  }
  return fds;
}

Result<XdpAttribute> parse_xdp_attribute(const NetlinkMessage& request) {
  const Attributes members = request.attributes<ifinfomsg>().nested(IFLA_XDP);
  for (const Attribute& member : members.all()) TRY(check_xdp_member(member));
  if (members.has(IFLA_XDP_ATTACHED) || members.has(IFLA_XDP_PROG_ID)) return fail(EINVAL);

  XdpAttribute xdp = {.fd = members.value<i32>(IFLA_XDP_FD),
                      .flags = members.value<u32>(IFLA_XDP_FLAGS).value_or(0)};
  const u32 modes = xdp.flags & XDP_FLAGS_MODES;
  if ((xdp.flags & ~XDP_FLAGS_MASK) != 0 || (modes & (modes - 1)) != 0) return fail(EINVAL);
  if (xdp.fd && (xdp.flags & XDP_FLAGS_REPLACE) != 0) {
    if (!members.has(IFLA_XDP_EXPECTED_FD)) return fail(EINVAL);
    xdp.expected_fd = *members.value<i32>(IFLA_XDP_EXPECTED_FD);
  }
  return xdp;
}

Result<std::optional<NetlinkRequest>> without_xdp(const NetlinkMessage& request, u32 index) {
  ifinfomsg link = *request.fixed<ifinfomsg>();
  // Without an index, a name or else a group only picks the interface.
  const bool picked_by_index = link.ifi_index > 0;
  const Attributes attributes = request.attributes<ifinfomsg>();
  const bool picked_by_name = attributes.has(IFLA_IFNAME) || attributes.has(IFLA_ALT_IFNAME);
  const auto only_picks = [&](u16 type) {
    if (picked_by_index) return false;
    return picked_by_name ? type == IFLA_IFNAME || type == IFLA_ALT_IFNAME : type == IFLA_GROUP;
  };

  link.ifi_family = AF_UNSPEC;
  link.ifi_index = static_cast<int>(index);
  NetlinkRequest rest(RTM_SETLINK, 0, link);
  bool changes_more = link.ifi_flags != 0 || link.ifi_change != 0;
  for (const Attribute& attribute : attributes.all()) {
    if (attribute.type == IFLA_XDP || only_picks(attribute.type)) continue;
    // A kind alone changes nothing on an interface that exists.
    if (attribute.type == IFLA_LINKINFO && !Attributes(attribute.payload).has(IFLA_INFO_DATA) &&
        !Attributes(attribute.payload).has(IFLA_INFO_SLAVE_DATA)) {
      continue;
    }
    if (!is_plain(attribute)) return not_together_with_xdp("link attribute", attribute.type);
    rest.append(attribute.whole);
    changes_more = true;
  }
  return changes_more ? std::optional(rest) : std::nullopt;
}

Result<Needs> vet_for_forwarding(const NetlinkMessage& message) {
  if (!message.has_flag(NLM_F_REQUEST) || message.type() < NLMSG_MIN_TYPE ||
      only_reads_own_namespace(message)) {
    return Needs::nothing;
  }
  switch (message.type()) {
    case RTM_NEWLINK:
    case RTM_SETLINK:
    case RTM_DELLINK:
      for (const Attribute& attribute : message.attributes<ifinfomsg>().all()) {
        if (!is_plain(attribute)) return not_together_with_xdp("link attribute", attribute.type);
      }
      return Needs::net_admin;
    case RTM_NEWROUTE:
    case RTM_DELROUTE:
      // An encapsulation, which each of several next hops may have too, can name a program's fd.
      for (const u16 type : {RTA_ENCAP, RTA_MULTIPATH}) {
        if (message.attributes<rtmsg>().has(type)) {
          return not_together_with_xdp("route attribute", type);
        }
      }
      return Needs::net_admin;
    case RTM_NEWADDR:
    case RTM_DELADDR:
    case RTM_NEWNEIGH:
    case RTM_DELNEIGH:
    case RTM_NEWRULE:
    case RTM_DELRULE:
      return Needs::net_admin;
    default:
      return not_together_with_xdp("a message of type", message.type());
  }
}

}  // namespace xb::broker
