#include <algorithm>

#include "fuzz/target.hpp"
#include "oci/identity.hpp"

// A bundle's config.json, as xdp-broker-runtime reads and rewrites it.
void xb::fuzz::try_runtime(ByteView input) {
  (void)oci::parse_docker_name(as_text(input));
  (void)oci::parse_wish_for_exact_procfs(as_text(input));
  const Result<oci::Config> config = oci::parse_config(as_text(input));
  if (!config) return;
  for (const std::string& part : config->host_bpffs_paths)
    require((part + "/").find("/../") == std::string::npos);
  if (const auto pod = oci::containerd_pod(config->annotations, "/bundles/a"))
    require(pod->owner.starts_with("/bundles/") && pod->owner.find_last_of('/') == 8);

  const oci::Adaptation adaptation{"/pins", "/oci", input.size() % 2 == 0};
  const Result<std::string> once = oci::adapt_config(as_text(input), adaptation);
  // No engine writes our key, or nests so deep that keeping the original passes the limit.
  if (!once || as_text(input).find("xdp-broker-replaces") != std::string_view::npos ||
      std::count_if(input.begin(), input.end(), [](u8 c) { return c == '[' || c == '{'; }) > 60) {
    return;
  }
  const Result<oci::Config> after = oci::parse_config(*once);
  require(after && after->profile_allows_bpf == config->profile_allows_bpf &&
          after->host_bpffs_paths == config->host_bpffs_paths);
  const Result<std::string> twice = oci::adapt_config(*once, adaptation);
  require(twice && *twice == *once);
}
