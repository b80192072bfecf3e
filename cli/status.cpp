#include "cli/commands.hpp"
#include "cli/control_client.hpp"

namespace xb::cli {

Result<> print_status(bool /*as_json*/) {
  const std::string status =
      TRY(TRY(ControlClient::open()).ask<std::string>(broker::control::GetStatus{}));
  fmt::print("{}\n", status);
  return {};
}

}  // namespace xb::cli
