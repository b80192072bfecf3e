#include "broker/ports/taps.hpp"

#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "base/files.hpp"

namespace xb::broker {
namespace {

Result<Fd> open_tap(const std::string& name, u16 flags) {
  Fd tap = TRY(open_file("/dev/net/tun", O_RDWR | O_NONBLOCK));
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = static_cast<i16>(IFF_TAP | IFF_NO_PI | IFF_VNET_HDR | flags);
  if (::ioctl(tap.get(), TUNSETIFF, &request) < 0) return fail_errno("open the tap {}", name);
  return tap;
}

}  // namespace

Result<Fd> create_tap(const std::string& name) {
  Result<Fd> tap = open_tap(name, IFF_TUN_EXCL);
  if (tap || tap.error().code != EBUSY) return tap;
  return fail(EEXIST, "an interface named {} exists; give the port another name", name);
}

Result<Fd> open_persistent_tap(const std::string& name) { return open_tap(name, 0); }

Result<InterfaceRef> locate_tap(const SharedFd& tap) {
  ifreq request{};
  TRY(checked(::ioctl(tap->get(), TUNGETIFF, &request), "find a tap"));
  auto network = TRY(NetworkNamespace::open(
      share(TRY(owned(::ioctl(tap->get(), TUNGETDEVNETNS), "find a tap's namespace")))));
  const u32 index = TRY(network->interface_named(request.ifr_name)).index;
  return InterfaceRef{std::move(network), index};
}

Result<> delete_interface(const InterfaceRef& interface) {
  return interface.network->request(
      NetlinkRequest(RTM_DELLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(interface.index)}));
}

}  // namespace xb::broker
