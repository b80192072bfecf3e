#include "cli/config/config.hpp"

#include <net/if.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "broker/store/store.hpp"
#include "cli/config/cpu_list.hpp"
#include "supervisor/directory.hpp"
#include "supervisor/tcp.hpp"

namespace xb::cli {
namespace {

// In the order of log::Level.
constexpr std::array<std::string_view, 4> kLevelNames{"debug", "info", "warning", "error"};
constexpr size_t kMaxConfigSize = 1 << 20;

// The kernel's rule, and no '%', which it would replace with a number.
Result<> check_interface_name(const std::string& name) {
  const auto is_forbidden = [](u8 c) { return c <= ' ' || c == '/' || c == ':' || c == '%'; };
  if (!name.empty() && name.size() < IFNAMSIZ && name != "." && name != ".." &&
      std::none_of(name.begin(), name.end(), is_forbidden)) {
    return {};
  }
  return fail(
      EINVAL,
      "\"{}\" cannot name an interface; use 1 to 15 characters, without spaces, '/', ':' or '%'",
      name);
}

void resolve_paths(protocol::Signing& signing, const std::filesystem::path& base) {
  const auto resolve = [&](std::string& path) {
    std::error_code no_working_directory;
    if (!path.empty()) path = std::filesystem::absolute(base / path, no_working_directory);
  };
  resolve(signing.store);
  resolve(signing.secret_key);
  for (std::string& key : signing.trusted_keys) resolve(key);
}

Result<> apply_signing_options(const ServeOptions& options, protocol::Signing& signing) {
  if (options.store) signing.store = *options.store;
  if (options.secret_key) signing.secret_key = *options.secret_key;
  if (!options.trusted_keys.empty()) signing.trusted_keys = options.trusted_keys;
  resolve_paths(signing, {});
  TRY(broker::Store::open(signing));
  return {};
}

// As a stream, so that the file may be a pipe.
Result<Config> read_config(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxConfigSize + 1, '\0');
  text.resize(file.read(text.data(), static_cast<std::streamsize>(text.size())).gcount());
  if (!file.is_open() || file.bad()) return fail_errno("cannot read the config file {}", path);
  if (text.size() > kMaxConfigSize)
    return fail(EFBIG, "{} is over 1 MiB; is it a config file?", path);
  Config config = TRY(parse_config(text, path));
  resolve_paths(config.settings.signing, std::filesystem::path(path).parent_path());
  return config;
}

Result<> apply_port_options(const std::vector<std::string>& options, Config& config) {
  std::set<std::string> names;
  for (const std::string& option : options) {
    const size_t equals = option.find('=');
    const std::string name = option.substr(0, equals);
    if (equals == std::string::npos || name.find(',') != std::string::npos) {
      return fail(EINVAL, "--port {} has no name; write NAME=DEVICE, as in dp0={}", option, option);
    }
    if (!names.insert(name).second) {
      return fail(EINVAL, "two ports are named {}; give each its own name", name);
    }
    TRY(config.set_port(name, option.substr(equals + 1)));
  }
  return {};
}

Result<> check_grantee(const protocol::Grant& grant) {
  const bool is_for_pods = !grant.pod_namespace.empty() || !grant.pod.empty();
  if (!is_for_pods && grant.container.empty())
    return fail(EINVAL, R"(it names no container; add container = "NAME", or namespace = "NAME")");
  if (is_for_pods == !grant.container.empty() ||
      grant.container.starts_with(protocol::kPodTenantPrefix)) {
    return fail(EINVAL, "give either `container`, or `namespace` and `pod`");
  }
  if (!is_for_pods) return {};
  if (grant.pod_namespace.empty()) return fail(EINVAL, R"(a pod needs its namespace = "NAME")");
  const std::string names =
      grant.pod_namespace +
      grant.pod.substr(0, grant.pod.size() - (grant.pod.ends_with('*') ? 1 : 0));
  if (names.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string::npos)
    return {};
  return fail(EINVAL,
              "`namespace` and `pod` take a-z, 0-9, '-' and '.', and `pod` may end with '*'");
}

}  // namespace

Result<> Config::set_cpus(std::string_view list) {
  settings.cpus = TRY(parse_cpu_list(list));
  return {};
}

Result<> Config::set_log_level(std::string_view name) {
  const auto* found =
      std::find_if(kLevelNames.begin(), kLevelNames.end(), [&](std::string_view known) {
        return known.size() == name.size() &&
               ::strcasecmp(std::string(known).c_str(), std::string(name).c_str()) == 0;
      });
  if (found == kLevelNames.end()) {
    return fail(EINVAL, "\"{}\" is not a log level; choose debug, info, warning or error", name);
  }
  settings.log_level = static_cast<log::Level>(found - kLevelNames.begin());
  return {};
}

Result<> Config::set_metrics(const std::string& address) {
  TRY(supervisor::parse_tcp_address(address));
  metrics_address = address;
  return {};
}

Result<> Config::set_port(const std::string& name, const std::string& device) {
  TRY(check_interface_name(name));
  if (device.empty()) {
    return fail(EINVAL, "port {} has no device; give a PCI address, or one such as net_null0",
                name);
  }
  std::erase_if(settings.ports, [&](const auto& port) { return port.name == name; });
  settings.ports.push_back({name, device});
  return {};
}

Result<> Config::add_grant(protocol::Grant grant) {
  TRY(check_grantee(grant));
  if (!grant.pod_namespace.empty() && grant.pod.empty()) grant.pod = "*";
  for (const protocol::Grant& other : settings.policy.grants) {
    if (other.tenant() == grant.tenant()) {
      return fail(EINVAL, "container {} has a grant already; merge the two", grant.tenant());
    }
  }
  for (const std::string& name : grant.interfaces) TRY(check_interface_name(name));
  settings.policy.grants.push_back(std::move(grant));
  return {};
}

Result<Config> load_config(const ServeOptions& options) {
  Config config = options.config_path ? TRY(read_config(*options.config_path)) : Config();
  protocol::Settings& settings = config.settings;
  settings.directory = supervisor::Directory::configured_path();
  if (options.cpus) TRY(config.set_cpus(*options.cpus));
  if (options.log_level) TRY(config.set_log_level(*options.log_level));
  if (options.metrics) TRY(config.set_metrics(*options.metrics));
  if (!options.eal_arguments.empty()) settings.eal_arguments = options.eal_arguments;
  settings.always_spin |= options.always_spin;
  settings.fail_open |= options.fail_open;
  settings.kernel_fallback |= options.kernel_fallback;
  TRY(apply_port_options(options.ports, config));
  TRY(check_cpus_online(settings.cpus));
  TRY(apply_signing_options(options, settings.signing));
  return config;
}

std::string describe_config(const Config& config) {
  using Json = nlohmann::ordered_json;
  const protocol::Settings& settings = config.settings;
  Json ports = Json::object();
  for (const auto& port : settings.ports) ports[port.name] = port.device;
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json grants = Json::array();
  for (const protocol::Grant& grant : settings.policy.grants) {
    grants.push_back({{"container", or_null(grant.container)},
                      {"namespace", or_null(grant.pod_namespace)},
                      {"pod", or_null(grant.pod)},
                      {"interfaces", grant.interfaces},
                      {"perfmon", grant.perfmon},
                      {"max_map_bytes", grant.max_map_bytes},
                      {"max_objects", grant.max_objects},
                      {"max_compile_seconds_per_minute", grant.max_compile_seconds_per_minute},
                      {"max_ports", grant.max_ports},
                      {"max_queues", grant.max_queues}});
  }
  const auto level = static_cast<size_t>(settings.log_level.value_or(log::Level::info));
  return Json{{"cpus", settings.cpus},
              {"always_spin", settings.always_spin},
              {"fail_open", settings.fail_open},
              {"kernel_fallback", settings.kernel_fallback},
              {"log_level", kLevelNames[level]},
              {"metrics", or_null(config.metrics_address)},
              {"eal_args", settings.eal_arguments},
              {"store", or_null(settings.signing.store)},
              {"sign", or_null(settings.signing.secret_key)},
              {"trust", settings.signing.trusted_keys},
              {"ports", ports},
              {"keep_pins_seconds", settings.policy.keep_pins_seconds},
              {"grant", grants}}
      .dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace xb::cli
