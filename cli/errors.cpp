#include "cli/errors.hpp"

#include <linux/capability.h>

#include "base/files.hpp"
#include "base/process/privileges.hpp"

namespace xb::cli {

void tell_user(std::string_view text) {
  (void)write_all(STDERR_FILENO, contents_of(fmt::format("xdp-broker: {}\n", text)));
}

Result<> require_root(std::string_view subcommand) {
  if (has_capability(CAP_SYS_ADMIN)) return {};
  return fail(EPERM, "`{}` needs root with CAP_SYS_ADMIN; try sudo", subcommand);
}

}  // namespace xb::cli
