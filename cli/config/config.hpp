#pragma once

#include <string_view>

#include "cli/commands.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::cli {

// All that `serve` takes. The setters check a value, whether it came from a file or an option.
struct Config : supervisor::Config {
  Result<> set_cpus(std::string_view list);
  Result<> set_log_level(std::string_view name);
  Result<> set_metrics(const std::string& address);
  // Replaces any port of that name.
  Result<> set_port(const std::string& name, const std::string& device);
  Result<> add_grant(protocol::Grant grant);
};

// The config file, if one is named, and then the options.
Result<Config> load_config(const ServeOptions& options);

// A config file's text. Errors begin with `path` and the line.
Result<Config> parse_config(std::string_view text, const std::string& path);

// As JSON, with the keys of the config file.
std::string describe_config(const Config& config);

}  // namespace xb::cli
