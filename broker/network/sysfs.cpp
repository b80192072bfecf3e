#include "broker/network/sysfs.hpp"

#include <fcntl.h>
#include <sys/mount.h>

namespace xb::broker {

Result<Fd> open_in_sysfs(const NetworkNamespace& network, const Interface& details,
                         const std::string& name) {
  Fd context;
  TRY(network.run_inside([&]() -> Result<> {
    context = TRY(owned(::fsopen("sysfs", FSOPEN_CLOEXEC), "open sysfs"));
    return {};
  }));
  TRY(checked(::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "open sysfs"));
  const Fd root = TRY(owned(::fsmount(context.get(), FSMOUNT_CLOEXEC, 0), "mount sysfs"));
  const std::string path = fmt::format("class/net/{}/{}", details.name, name);
  return owned(::openat(root.get(), path.c_str(), O_RDWR | O_CLOEXEC), "open a setting in sysfs");
}

}  // namespace xb::broker
