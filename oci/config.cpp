#include "oci/config.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/files.hpp"
#include "shim/mounts.hpp"

namespace xb::oci {
namespace {

using Json = nlohmann::json;
using shim::kBpffsPath;

constexpr off_t kMaxConfigSize = 16 << 20;
constexpr int kMaxDepth = 64;

// Runtimes ignore keys that they do not know. This one keeps what the engine wrote in place of a
// profile or a mount of ours, or null, so that a bundle can be run again.
constexpr const char* kReplacedKey = "xdp-broker-replaces";

bool lists(const Json& array, const Json& value) {
  return std::find(array.begin(), array.end(), value) != array.end();
}

// Makes it if it is missing.
Json::array_t& array_in(Json& object, const char* key) {
  Json& member = object[key];
  if (member.is_null()) member = Json::array();
  return member.get_ref<Json::array_t&>();
}

std::string path_in(const Json& mount, const char* key) {
  std::string path = std::filesystem::path(mount.value(key, "")).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

// "" for the directory itself, or else "/REST".
std::optional<std::string> path_below(const std::string& directory, const std::string& path) {
  if (!(path + "/").starts_with(directory + "/")) return std::nullopt;
  return path.substr(directory.size());
}

bool has_option(const Json& mount, const char* option) {
  return lists(mount.value("options", Json()), option);
}

// Where a mount shows the host's bpffs, and which part of it.
struct HostView {
  std::string destination;
  std::string part;
};

std::optional<HostView> host_view_of(const Json& mount) {
  if (mount.value("type", "") != "bind" && !has_option(mount, "bind") &&
      !has_option(mount, "rbind")) {
    return std::nullopt;
  }
  const std::string source = path_in(mount, "source");
  const std::string destination = path_in(mount, "destination");
  if (const auto part = path_below(kBpffsPath, source)) return HostView{destination, *part};
  const auto rest = source.starts_with("/sys") ? path_below(source, kBpffsPath) : std::nullopt;
  if (rest) return HostView{destination + *rest, ""};
  return std::nullopt;
}

Json::array_t engines_mounts(Json& config) {
  Json::array_t mounts;
  for (const Json& mount : array_in(config, "mounts")) {
    Json original = mount.value(kReplacedKey, mount);
    if (!original.is_null()) mounts.push_back(std::move(original));
  }
  return mounts;
}

Json our_mount(const std::string& source, const std::string& destination, bool is_read_only,
               const Json& replaced) {
  return {{"destination", destination},
          {"type", "bind"},
          {"source", source},
          {"options", {"bind", "private", "nosuid", "nodev", "noexec", is_read_only ? "ro" : "rw"}},
          {kReplacedKey, replaced}};
}

void adapt_mounts(Json& config, const std::string& bpffs) {
  Json::array_t mounts;
  bool has_standard_path = false;
  for (Json& mount : engines_mounts(config)) {
    const std::string destination = path_in(mount, "destination");
    const std::optional<HostView> view = host_view_of(mount);
    const bool is_read_only = has_option(mount, "ro");
    has_standard_path |= (view ? view->destination : destination) == kBpffsPath;
    if (view && view->destination != destination) {
      // Ours must not propagate to the host, and cover its bpffs.
      for (Json& option : array_in(mount, "options")) {
        if (option == "shared" || option == "rshared") option = "rslave";
      }
      mounts.push_back(mount);
      mounts.push_back(our_mount(bpffs, view->destination, is_read_only, nullptr));
    } else if (view || destination == kBpffsPath) {
      mounts.push_back(
          our_mount(view ? bpffs + view->part : bpffs, destination, is_read_only, mount));
    } else {
      mounts.push_back(mount);
    }
  }
  if (!has_standard_path) mounts.push_back(our_mount(bpffs, kBpffsPath, false, nullptr));
  config["mounts"] = mounts;
}

bool permits(const Json& action) {
  return action == "SCMP_ACT_ALLOW" || action == "SCMP_ACT_LOG" || action == "SCMP_ACT_NOTIFY";
}

bool allows_bpf(Json& profile) {
  bool is_allowed = permits(profile.at("defaultAction"));
  for (const Json& entry : array_in(profile, "syscalls")) {
    if (!lists(entry.at("names"), "bpf")) continue;
    if (!permits(entry.at("action"))) return false;
    is_allowed |= entry.value("args", Json()).empty();
  }
  return is_allowed;
}

// Our filter stops every bpf() that the profile lets through.
void allow_bpf(Json& profile) {
  Json::array_t& entries = array_in(profile, "syscalls");
  for (Json& entry : entries) std::erase(array_in(entry, "names"), "bpf");
  std::erase_if(entries, [](const Json& entry) { return entry.at("names").empty(); });
  if (!permits(profile.at("defaultAction")))
    entries.push_back({{"names", Json::array({"bpf"})}, {"action", "SCMP_ACT_ALLOW"}});
}

// The kernel runs both filters, and a denial in the profile outranks our trap. A process can have
// only one listener, so a profile from `seccomp-profile` or `oci-patch` gives up its own.
Result<Json> adapt_profile(const Json& original, const Adaptation& adaptation) {
  const std::string agent = original.value("listenerPath", "");
  if (!agent.empty() && agent != adaptation.oci_socket) {
    return fail(EBUSY, "its seccomp profile sends calls to {}, and a container can have one agent",
                agent);
  }
  Json profile = original;
  profile[kReplacedKey] = original;
  profile.erase("listenerPath");
  profile.erase("listenerMetadata");
  std::erase(array_in(profile, "flags"), "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV");

  bool traces = profile.at("defaultAction") == "SCMP_ACT_TRACE";
  for (Json& entry : array_in(profile, "syscalls")) {
    Json& action = entry.at("action");
    traces |= action == "SCMP_ACT_TRACE";
    if (action == "SCMP_ACT_NOTIFY" && !agent.empty()) action = "SCMP_ACT_ALLOW";
  }
  if (traces) {
    return fail(EINVAL,
                "its seccomp profile has SCMP_ACT_TRACE, which our traps would override; use "
                "SCMP_ACT_ERRNO");
  }
  if (adaptation.has_grant && !allows_bpf(profile)) allow_bpf(profile);
  return profile;
}

// Empty if the container is unconfined.
Json engines_profile(Json& config) {
  const Json profile = config.value("/linux/seccomp"_json_pointer, Json());
  return profile.empty() ? profile : profile.value(kReplacedKey, profile);
}

bool wants_exact_procfs(Json& process) {
  return lists(process["env"], "XDP_BROKER_EXACT_PROCFS=1");
}

template <typename T, typename Use>
Result<T> with_json(std::string_view text, Use use) {
  try {
    bool is_too_deep = false;
    Json config = Json::parse(text, [&](int depth, Json::parse_event_t, Json&) {
      is_too_deep |= depth > kMaxDepth;
      return !is_too_deep;
    });
    if (is_too_deep) return fail(EINVAL, "it nests deeper than {}", kMaxDepth);
    if (!config.is_object()) return fail(EINVAL, "it is no OCI config");
    return use(config);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.NAME] TEXT"
    return fail(EINVAL, "it is no OCI config: {}", what.substr(what.find(' ') + 1, 200));
  }
}

}  // namespace

Result<std::string> read_config_file(const std::string& path) {
  const Fd file = TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > kMaxConfigSize) {
    return fail(EINVAL, "{} is no file of at most {} MiB", path, kMaxConfigSize >> 20);
  }
  return read_all(file.get());
}

Result<Config> parse_config(std::string_view text) {
  return with_json<Config>(text, [](Json& json) {
    Config config;
    if (!json["annotations"].is_null()) json["annotations"].get_to(config.annotations);
    for (const Json& mount : engines_mounts(json)) {
      config.sources[path_in(mount, "destination")] = path_in(mount, "source");
      if (const auto view = host_view_of(mount)) config.host_bpffs_paths.push_back(view->part);
    }
    if (Json profile = engines_profile(json); !profile.empty())
      config.profile_allows_bpf = allows_bpf(profile);
    config.wants_exact_procfs = wants_exact_procfs(json["process"]);
    return config;
  });
}

Result<bool> parse_wish_for_exact_procfs(std::string_view text) {
  return with_json<bool>(text, wants_exact_procfs);
}

Result<std::string> adapt_config(std::string_view text, const Adaptation& adaptation) {
  return with_json<std::string>(text, [&](Json& json) -> Result<std::string> {
    if (const Json profile = engines_profile(json); !profile.empty())
      json["linux"]["seccomp"] = TRY(adapt_profile(profile, adaptation));
    adapt_mounts(json, adaptation.bpffs);
    return json.dump() + "\n";
  });
}

Result<std::string> parse_docker_name(std::string_view text) {
  return with_json<std::string>(text, [](const Json& json) {
    const auto name = json.at("Name").get<std::string>();
    return name.starts_with('/') ? name.substr(1) : name;
  });
}

std::string log_entry(const std::string& error) {
  return Json{{"level", "error"}, {"msg", error}}.dump(-1, ' ', false,
                                                       Json::error_handler_t::replace);
}

}  // namespace xb::oci
