#include "broker/ports/tap_port.hpp"

#include <linux/if_tun.h>
#include <net/if.h>
#include <sodium.h>
#include <sys/ioctl.h>

#include <set>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/replace_file.hpp"
#include "broker/network/ethtool.hpp"
#include "broker/network/search.hpp"
#include "broker/ports/taps.hpp"

namespace xb::broker {
namespace {

// Without an owner, any user could open a tap that nobody has open. Returns the mark.
Result<u32> own_and_mark(int tap) {
  TRY(checked(::ioctl(tap, TUNSETOWNER, ::geteuid()), "own a tap"));
  // A user namespace may have only the smaller numbers.
  for (const u32 least : {1U << 30, 1U << 15}) {
    const u32 mark = least + randombytes_uniform(least - 2);
    if (::ioctl(tap, TUNSETGROUP, mark) == 0) return mark;
  }
  return fail_errno("mark a tap");
}

FindInterface with_mark(u32 mark) {
  return [mark](const NetworkNamespace& network) -> Result<u32> {
    for (const Interface& each : TRY(network.interfaces())) {
      if (mark != 0 && each.tap_group == mark) return each.index;
    }
    return fail(ENODEV);
  };
}

// Of the groups that it has joined, and of the devices above it.
Result<std::vector<protocol::MacAddress>> further_addresses_of(const InterfaceRef& interface) {
  std::vector<protocol::MacAddress> addresses;
  const ifinfomsg link{.ifi_family = AF_BRIDGE, .ifi_index = static_cast<int>(interface.index)};
  TRY(interface.network->request(
      NetlinkRequest(RTM_GETNEIGH, NLM_F_DUMP, link), [&](const NetlinkMessage& entry) {
        const auto address = entry.attributes<ndmsg>().value<protocol::MacAddress>(NDA_LLADDR);
        // The others are what a bridge above it has learnt.
        if (address && (entry.fixed<ndmsg>().value_or(ndmsg{}).ndm_flags & NTF_SELF) != 0) {
          addresses.push_back(*address);
        }
      }));
  return addresses;
}

void delete_tap(const TapPort::Record& record) {
  (void)(record.tap ? locate_tap(record.tap) : search_for_interface({}, with_mark(record.mark)))
      .and_then(delete_interface);
}

}  // namespace

Result<> TapPort::restore_or_create_all(const PortSurroundings& around, protocol::PortId& next_id,
                                        std::vector<std::unique_ptr<Port>>& ports) {
  std::set<std::string> restored;
  std::set<std::string> deleted;
  TRY(around.vault.restore<Record>([&](const Record& record) -> Result<> {
    next_id = std::max(next_id, record.id + 1);
    auto port = std::make_unique<TapPort>(around, record);
    (port->look_for_interface().is_deleted ? deleted : restored).insert(record.name);
    ports.push_back(std::move(port));
    return {};
  }));

  for (const protocol::DpdkPortSetting& setting : around.settings.ports) {
    if (restored.contains(setting.name)) continue;
    auto port = std::make_unique<TapPort>(around, Record{.id = next_id++, .name = setting.name});
    Result<> created = port->create();
    if (created) {
      ports.push_back(std::move(port));
    } else if (deleted.contains(setting.name)) {
      // Its name may have been taken since, which must not keep a broker from starting again.
      log::error("{}", created.error().text());
    } else {
      return created;
    }
  }
  return {};
}

void TapPort::dismantle_all(Vault& vault) {
  (void)vault.restore<Record>([](const Record& record) {
    delete_tap(record);
    return fail(ESTALE);
  });
}

TapPort::TapPort(const PortSurroundings& around, Record record)
    : Port(around, record.id, {}), record_(std::move(record)) {
  for (const protocol::DpdkPortSetting& setting : around.settings.ports) {
    if (setting.name == record_.name) setting_ = &setting;
  }
}

Result<> TapPort::create() {
  record_.tap = share(TRY(create_tap(record_.name)));
  record_.mark = TRY(own_and_mark(record_.tap->get()));
  TRY(provide_counters(record_.counters, possible_cpus()));
  interface_ = TRY(search());
  return around_.vault.keep(record_);
}

Result<> TapPort::reclaim(const PortProgram& program) {
  if (setting_ != nullptr || is_deleted_) return Port::reclaim(program);
  return fail(EBUSY,
              "the settings no longer have the port {}, which has a program attached; put the port "
              "back, and detach the program before you remove it",
              record_.name);
}

Result<> TapPort::run(const PortProgram& program, bool /*generic*/) { return sync_with(program); }

Result<> TapPort::sync_to(const Interface& details) {
  if (setting_ == nullptr) return fail(ENODEV);
  if (!record_.tap || !record_.counters) TRY(reopen(details));
  const u32 position = setting_ - around_.settings.ports.data();
  const auto device = TRY(around_.dataplane.call<protocol::DpdkDevice>(
      protocol::ConnectDpdkPort{id_, position, record_.tap, record_.counters}));
  if (record_.device != setting_->device) TRY(match(details, device));
  // Only now, so that a `serve` whose device does not open leaves nothing behind.
  TRY(checked(::ioctl(record_.tap->get(), TUNSETPERSIST, 1), "make a tap persistent"));
  const protocol::ConfigurePort request = TRY(request_for(TRY(verify_place())));
  TRY(keep_device_state(request.device));
  TRY(around_.dataplane.call(request));
  configured_ = request;
  return {};
}

// Only a change is written, so that a full disk keeps no port from coming back after a restart.
Result<> TapPort::keep_device_state(const protocol::DeviceState& state) const {
  const Bytes next =
      encode(protocol::DeviceStateFile{.device = setting_->device, .state = state}).bytes;
  if (read_file(device_file()) == std::string(next.begin(), next.end())) return {};
  return replace_file(device_file(), next);
}

Result<protocol::ConfigurePort> TapPort::request_for(const Interface& details) const {
  protocol::PortConfig config = config_for(details);
  config.gro = TRY(Ethtool::open(*interface_.network, details)).has_gro();
  auto further_addresses = TRY(further_addresses_of(interface_));
  return protocol::ConfigurePort{
      .port = id_,
      .config = config,
      .device = {.mtu = details.mtu,
                 .up = config.up,
                 .promiscuous = details.promiscuity != 0 || details.master != 0,
                 .address = std::to_array(details.address)},
      .further_addresses = std::move(further_addresses)};
}

// No notification tells of a further address, or that it has made the tap promiscuous.
Result<bool> TapPort::suits(const Interface& details) const {
  const protocol::ConfigurePort request = TRY(request_for(details));
  return request.device == configured_.device &&
         request.further_addresses == configured_.further_addresses;
}

Result<> TapPort::reopen(const Interface& details) {
  Record next = record_;
  TRY(provide_counters(next.counters, possible_cpus()));
  TRY(interface_.network->run_inside([&]() -> Result<> {
    if (!next.tap) next.tap = share(TRY(open_persistent_tap(details.name)));
    return {};
  }));
  // By now the name may be another's.
  if (TRY(locate_tap(next.tap)).key() != interface_.key()) return fail(ENODEV);
  TRY(around_.vault.keep(next));
  record_ = std::move(next);
  return {};
}

// From then on the device follows the interface. One that replaces another gives it only its
// address, unless an administrator has set that.
Result<> TapPort::match(const Interface& details, const protocol::DpdkDevice& device) {
  const bool is_new = record_.device.empty();
  const u32 up = is_new ? IFF_UP : 0;
  NetlinkRequest request(
      RTM_SETLINK, 0,
      ifinfomsg{.ifi_index = static_cast<int>(details.index), .ifi_flags = up, .ifi_change = up});
  if (device.address != decltype(device.address){} &&
      (is_new || std::to_array(details.address) == record_.address)) {
    request.put_value(IFLA_ADDRESS, device.address);
  }
  if (is_new) request.put_value(IFLA_MTU, device.mtu);
  TRY(interface_.network->request(request));

  Record next = record_;
  next.device = setting_->device;
  next.address = device.address;
  TRY(around_.vault.keep(next));
  record_ = std::move(next);
  return {};
}

Result<bool> TapPort::is_ours(const Interface& details) const {
  return details.tap_group == record_.mark;
}

void TapPort::leave_namespace(const InterfaceRef& /*left*/) { close_in_dataplane(); }

// One in a namespace that nothing holds is as good as deleted.
Result<InterfaceRef> TapPort::search() {
  Result<InterfaceRef> found = search_everywhere(with_mark(record_.mark));
  is_deleted_ = !found && found.error().code == ENODEV;
  if (is_deleted_ && !record_.device.empty()) {
    log::warning("{}: its interface has gone; a restart makes another", record_.name);
  }
  return found;
}

void TapPort::close() {
  close_in_dataplane();
  delete_tap(record_);
  ::unlink(device_file().c_str());
  around_.vault.forget(Record::kType, id_);
}

void TapPort::describe(PortStatus& status) const {
  status.device = setting_ != nullptr ? setting_->device : record_.device;
  status.zero_copy = true;
  status.busy_poll = true;
}

}  // namespace xb::broker
