#include "broker/network/search.hpp"

#include <set>

#include "base/files.hpp"
#include "broker/network/holders.hpp"

namespace xb::broker {

Result<InterfaceRef> search_for_interface(std::span<const pid_t> ignored_processes,
                                          const FindInterface& find) {
  std::set<u64> searched;
  Result<InterfaceRef> found = fail(ENODEV);
  const auto look_in = [&](Fd namespace_fd) -> Result<InterfaceRef> {
    auto network = TRY(NetworkNamespace::open(share(std::move(namespace_fd))));
    searched.insert(network->id());
    const u32 index = TRY(find(*network));
    return InterfaceRef{std::move(network), index};
  };
  // A namespace that we could not look into may have it, so that failure is kept.
  const auto is_in = [&](Fd namespace_fd) {
    Result<InterfaceRef> result = look_in(std::move(namespace_fd));
    if (result || result.error().code != ENODEV) found = std::move(result);
    return found.has_value();
  };

  // One search can miss an interface that moves just then.
  for (int search = 0; search < 2 && !found; ++search) {
    searched.clear();
    if (is_in(TRY(open_file("/proc/thread-self/ns/net", O_RDONLY)))) break;
    find_namespace_holder(ignored_processes, [&](const NamespaceHolder& holder) {
      if (searched.contains(holder.network_id)) return false;
      Result<Fd> fd = holder.open_namespace();
      if (!fd && (fd.error().code == EMFILE || fd.error().code == ENFILE)) found = fail(fd.error());
      return fd && is_in(std::move(*fd));
    });
  }
  return found;
}

}  // namespace xb::broker
