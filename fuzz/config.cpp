#include "cli/config/config.hpp"

#include "fuzz/target.hpp"

void xb::fuzz::try_config(ByteView input) {
  const Result<cli::Config> config = cli::parse_config(as_text(input), "file");
  require(config ? !cli::describe_config(*config).empty()
                 : config.error().why.starts_with("file:"));
}
