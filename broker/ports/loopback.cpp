#include "broker/ports/loopback.hpp"

#include <linux/ip.h>
#include <net/if.h>

namespace xb::broker {
namespace {

Result<> set_ipv4_setting(const InterfaceRef& interface, u32 setting, u32 value) {
  NetlinkRequest request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(interface.index)});
  const std::array nests{request.begin_nest(IFLA_AF_SPEC), request.begin_nest(AF_INET),
                         request.begin_nest(IFLA_INET_CONF)};
  request.put_value(setting, value);
  for (auto nest = nests.rbegin(); nest != nests.rend(); ++nest) request.end_nest(*nest);
  return interface.network->request(request);
}

Result<bool> is_ipv4_setting_on(const InterfaceRef& interface, u32 setting) {
  bool on = false;
  const ifinfomsg link{.ifi_index = static_cast<int>(interface.index)};
  TRY(interface.network->request(NetlinkRequest(RTM_GETLINK, 0, link), [&](const NetlinkMessage&
                                                                               reply) {
    const ByteView values =
        reply.attributes<ifinfomsg>().nested(IFLA_AF_SPEC).nested(AF_INET).payload(IFLA_INET_CONF);
    const size_t offset = std::min((setting - 1) * sizeof(u32), values.size());
    on = leading_value<u32>(values.subspan(offset)).value_or(0) != 0;
  }));
  return on;
}

}  // namespace

Result<LoopbackChanges> LoopbackChanges::plan(const InterfaceRef& interface,
                                              const Interface& details) {
  LoopbackChanges changes;
  if ((details.flags & IFF_LOOPBACK) == 0) return changes;
  // A looped packet normally keeps its route. Ours has lost it, and a new lookup would take the
  // local addresses for martians.
  for (const u32 setting : {IPV4_DEVCONF_ROUTE_LOCALNET, IPV4_DEVCONF_ACCEPT_LOCAL}) {
    if (!TRY(is_ipv4_setting_on(interface, setting))) changes.enabled_settings.push_back(setting);
  }
  return changes;
}

Result<> LoopbackChanges::apply(const InterfaceRef& interface) const {
  for (const u32 setting : enabled_settings) TRY(set_ipv4_setting(interface, setting, 1));
  return {};
}

void LoopbackChanges::undo(const InterfaceRef& interface) const {
  for (const u32 setting : enabled_settings) (void)set_ipv4_setting(interface, setting, 0);
}

}  // namespace xb::broker
