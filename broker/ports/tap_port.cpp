#include "broker/ports/tap_port.hpp"

#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "base/files.hpp"
#include "base/log.hpp"

namespace xb::broker {
namespace {

Result<Fd> create_tap(const std::string& name) {
  Fd tap = TRY(open_file("/dev/net/tun", O_RDWR | O_NONBLOCK));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = static_cast<i16>(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL);
  if (::ioctl(tap.get(), TUNSETIFF, &request) == 0) return tap;
  if (errno == EBUSY) {
    return fail(EEXIST, "an interface named {} exists; give the port another name", name);
  }
  return fail_errno("create the interface {}", name);
}

// It may have been renamed, or moved to another namespace.
Result<InterfaceRef> locate_tap(NamespaceSource& networks, int tap) {
  ifreq request{};
  TRY(checked(::ioctl(tap, TUNGETIFF, &request), "find a port's interface"));
  Fd namespace_fd = TRY(owned(::ioctl(tap, TUNGETDEVNETNS), "find a port's namespace"));
  auto network = TRY(networks.of_fd(share(std::move(namespace_fd))));
  const u32 index = TRY(network->interface_named(request.ifr_name)).index;
  return InterfaceRef{std::move(network), index};
}

}  // namespace

Result<> TapPort::restore_or_create_all(const PortSurroundings& around,
                                        std::vector<std::unique_ptr<Port>>& ports) {
  std::vector<Record> records;
  TRY(around.vault.restore<Record>([&](Record record) -> Result<> {
    if (record.id >= around.settings.ports.size()) return fail(ESTALE);
    records.push_back(std::move(record));
    return {};
  }));
  for (u32 id = records.size(); id < around.settings.ports.size(); ++id) {
    records.push_back({.id = id, .tap = share(TRY(create_tap(around.settings.ports[id].name)))});
    TRY(around.vault.keep(records.back()));
  }

  for (const Record& record : records) {
    const Result<InterfaceRef> interface = locate_tap(around.namespaces, record.tap->get());
    if (!interface && interface.error().code == EBADFD) continue;
    ports.push_back(std::make_unique<TapPort>(around, TRY(interface), record));
  }
  return {};
}

TapPort::TapPort(const PortSurroundings& around, InterfaceRef interface, Record record)
    : Port(around, record.id, std::move(interface)), record_(std::move(record)) {}

Result<> TapPort::run(const PortProgram& program, bool /*generic*/) { return sync_with(program); }

Result<> TapPort::sync() {
  in_sync_ = false;
  const auto device = TRY(
      around_.dataplane.call<protocol::DpdkDevice>(protocol::ConnectDpdkPort{id_, record_.tap}));
  if (!record_.matches_device) TRY(match(device));
  TRY(configure(config_for(TRY(details()))));
  in_sync_ = true;
  return {};
}

// From then on the device follows the interface.
Result<> TapPort::match(const protocol::DpdkDevice& device) {
  const ifinfomsg up{
      .ifi_index = static_cast<int>(interface_.index), .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  NetlinkRequest request(RTM_SETLINK, 0, up);
  if (device.address != decltype(device.address){}) request.put_value(IFLA_ADDRESS, device.address);
  request.put_value(IFLA_MTU, device.mtu);
  TRY(interface_.network->request(request));
  record_.matches_device = true;
  return around_.vault.keep(record_);
}

bool TapPort::detach() {
  program_ = {};
  // If this fails, the next `check` tries again.
  (void)sync();
  return true;
}

bool TapPort::on_interface_gone() {
  const Result<InterfaceRef> moved = locate_tap(around_.namespaces, record_.tap->get());
  if (moved && (moved->network != interface_.network || moved->index != interface_.index)) {
    interface_ = *moved;
    return detach();
  }
  log::warning("{}: its interface has gone, so the port is idle until serve starts again",
               around_.settings.ports[id_].name);
  close_in_dataplane();
  return false;
}

void TapPort::describe(PortStatus& status) const {
  status.device = around_.settings.ports[id_].device;
  status.zero_copy = true;
  status.busy_poll = true;
}

}  // namespace xb::broker
