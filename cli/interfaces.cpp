#include "cli/interfaces.hpp"

#include <net/if.h>

#include "cli/spelling.hpp"

namespace xb::cli {
namespace {

std::vector<std::string> interface_names() {
  std::vector<std::string> names;
  struct if_nameindex* all = ::if_nameindex();
  if (all == nullptr) return names;
  for (const auto* entry = all; entry->if_name != nullptr; ++entry)
    names.emplace_back(entry->if_name);
  ::if_freenameindex(all);
  return names;
}

}  // namespace

Result<u32> find_interface(const std::string& name) {
  if (const u32 index = ::if_nametoindex(name.c_str())) return index;
  return fail(ENODEV, "there is no interface {}; {}", name,
              suggest_spelling(name, interface_names()));
}

}  // namespace xb::cli
