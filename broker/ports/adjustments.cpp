#include "broker/ports/adjustments.hpp"

#include <linux/ip.h>
#include <net/if.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/log.hpp"
#include "broker/network/ethtool.hpp"
#include "broker/network/sysfs.hpp"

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

// AF_XDP carries a frame's bytes and nothing else. These features keep part of a frame beside it.
std::vector<std::string> features_in_the_way(const Interface& details) {
  if ((details.flags & IFF_LOOPBACK) != 0) return {"tx-udp-segmentation"};
  // A virtual device has its tags from whoever sends to it.
  if (!details.kind.empty()) return {};
  return {"rx-vlan-hw-parse", "rx-vlan-stag-hw-parse"};
}

// Without these, the NIC's interrupt comes back after each busy poll. The timeout, in nanoseconds,
// is also how long a frame may wait just after a worker has gone to sleep.
std::map<std::string, std::string> busy_polling_settings() {
  return {{"napi_defer_hard_irqs", "2"}, {"gro_flush_timeout", "50000"}};
}

enum class As { found, needed };

Result<> set_feature(const InterfaceRef& port, const Adjustments::Feature& feature, As wanted) {
  const Interface details =
      TRY(port.network->interface(feature.slave != 0 ? feature.slave : port.index));
  const auto in_sysfs = busy_polling_settings();
  if (in_sysfs.contains(feature.name)) {
    const std::string value = wanted == As::needed ? in_sysfs.at(feature.name) : "0";
    return write_all(TRY(open_in_sysfs(*port.network, details, feature.name)).get(),
                     contents_of(value));
  }
  return TRY(Ethtool::open(*port.network, details)).set_feature(feature.name, wanted == As::found);
}

}  // namespace

Result<> Adjustments::plan(const InterfaceRef& port, const std::vector<Receiver>& receivers) {
  std::erase_if(features, [&](const Feature& feature) {
    const auto has_it = [&](const Receiver& each) { return each.details.index == feature.slave; };
    if (feature.slave == 0 || std::any_of(receivers.begin(), receivers.end(), has_it)) return false;
    (void)set_feature(port, feature, As::found);
    return true;
  });

  for (const Receiver& receiver : receivers) {
    const Interface& details = receiver.details;
    for (const std::string& name : features_in_the_way(details)) {
      const Ethtool::Feature state =
          TRY(TRY(Ethtool::open(*port.network, details)).features())[name];
      const Feature feature{details.index != port.index ? details.index : 0, name};
      if (!state.is_on || std::count(features.begin(), features.end(), feature) != 0) continue;
      if (state.can_change) {
        features.push_back(feature);
      } else {
        log::warning("{}: {} cannot be turned off, so frames lose their VLAN tags", details.name,
                     name);
      }
    }
    if ((details.flags & IFF_LOOPBACK) == 0) continue;
    // A looped packet normally keeps its route. Ours has lost it, and a new lookup would take the
    // local addresses for martians.
    for (const u32 setting : {IPV4_DEVCONF_ROUTE_LOCALNET, IPV4_DEVCONF_ACCEPT_LOCAL}) {
      const bool is_planned =
          std::count(enabled_settings.begin(), enabled_settings.end(), setting) != 0;
      if (!is_planned && !TRY(is_ipv4_setting_on(port, setting)))
        enabled_settings.push_back(setting);
    }
  }
  return {};
}

void Adjustments::plan_busy_polling(const InterfaceRef& port, const Interface& receiver) {
  for (const auto& setting : busy_polling_settings()) {
    const Feature feature{receiver.index != port.index ? receiver.index : 0, setting.first};
    const Result<std::string> value =
        open_in_sysfs(*port.network, receiver, feature.name).and_then([](const Fd& file) {
          return read_all(file.get());
        });
    if (!value) {
      log::warning("{}: set {} yourself, or interrupts disturb busy polling: {}", receiver.name,
                   feature.name, value.error().text());
    } else if (*value == "0\n" && std::count(features.begin(), features.end(), feature) == 0) {
      features.push_back(feature);
    }
  }
}

Result<> Adjustments::apply(const InterfaceRef& port) const {
  for (const u32 setting : enabled_settings) TRY(set_ipv4_setting(port, setting, 1));
  for (const Feature& feature : features) TRY(set_feature(port, feature, As::needed));
  return {};
}

// Failures mean that the interface has gone.
void Adjustments::undo(const InterfaceRef& port) const {
  for (const u32 setting : enabled_settings) (void)set_ipv4_setting(port, setting, 0);
  for (const Feature& feature : features) (void)set_feature(port, feature, As::found);
}

}  // namespace xb::broker
