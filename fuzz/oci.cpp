#include "broker/containers/oci_state.hpp"
#include "cli/oci/bundle.hpp"
#include "fuzz/target.hpp"

void xb::fuzz::try_oci(ByteView input) {
  const Result<broker::OciState> state = broker::parse_oci_state(as_text(input));
  require(!state || (state->process > 0 && !state->name.empty()));

  const cli::ContainerSetup setup{.listener_path = "/oci", .launcher_path = "/launcher"};
  const Result<std::string> once = cli::patch_bundle_config(std::string(as_text(input)), setup);
  if (!once) return;
  const Result<std::string> twice = cli::patch_bundle_config(*once, setup);
  require(twice && *twice == *once);
}
