#include "cli/oci/bundle.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "protocol/launcher.hpp"
#include "shim/mounts.hpp"
#include "shim/rules.hpp"

namespace xb::cli {
namespace {

using Json = nlohmann::ordered_json;

// /dev is a tmpfs in nearly every container, so the mount leaves no file in its image.
constexpr const char* kLauncherInContainer = "/dev/xdp-broker-launcher";
constexpr const char* kKillableFlag = "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV";

bool lists(const Json& array, const Json& value) {
  return std::find(array.begin(), array.end(), value) != array.end();
}

template <typename Predicate>
void erase_elements(Json& array, Predicate predicate) {
  std::erase_if(array.get_ref<Json::array_t&>(), predicate);
}

// Makes it if it is missing.
Json& array_in(Json& object, const char* key) {
  Json& member = object[key];
  if (member.is_null()) member = Json::array();
  return member;
}

bool permits(const Json& action) { return action == "SCMP_ACT_ALLOW" || action == "SCMP_ACT_LOG"; }

Json notify_entry(const shim::Rule& rule) {
  Json entry{{"names", Json::array({rule.syscall})}, {"action", "SCMP_ACT_NOTIFY"}};
  for (const shim::Condition& condition : rule.conditions) {
    entry["args"].push_back({{"index", condition.argument},
                             {"value", condition.mask},
                             {"valueTwo", condition.value},
                             {"op", "SCMP_CMP_MASKED_EQ"}});
  }
  return entry;
}

// Whether our rule can stand in for the profile's without allowing or denying anything more. A
// runtime's filter cannot say "allow all but these", so what does not fit is left to the launcher,
// whose filter stacks on the runtime's.
bool fits_profile(const shim::Rule& rule, const Json& seccomp) {
  const std::string_view name = rule.syscall;
  // These never reach the kernel, so the profile has nothing to fear from them.
  if (name == "bpf" || name == protocol::kHelloCallName) return true;
  bool is_always_allowed = false;
  for (const Json& entry : seccomp.at("syscalls")) {
    if (!lists(entry.at("names"), name)) continue;
    if (!permits(entry.at("action"))) return false;
    is_always_allowed |= entry.value("args", Json()).empty();
  }
  return permits(seccomp.at("defaultAction")) || (is_always_allowed && rule.conditions.empty());
}

void add_our_rules(Json& seccomp, bool for_crun) {
  Json& entries = array_in(seccomp, "syscalls");
  std::vector<shim::Rule> rules = shim::trapped_calls(false, shim::standard_windows());
  rules.push_back({protocol::kHelloCallName});
  std::erase_if(rules, [&](const shim::Rule& rule) {
    return (!for_crun && std::string_view(rule.syscall) == "write") || !fits_profile(rule, seccomp);
  });
  for (Json& entry : entries) {
    for (const shim::Rule& rule : rules) {
      erase_elements(entry.at("names"), [&](const Json& name) { return name == rule.syscall; });
    }
  }
  erase_elements(entries, [](const Json& entry) { return entry.at("names").empty(); });
  for (const shim::Rule& rule : rules) entries.push_back(notify_entry(rule));
  if (for_crun && !lists(array_in(seccomp, "flags"), kKillableFlag)) {
    seccomp["flags"].push_back(kKillableFlag);
  }
}

void name_listener(Json& seccomp, const ContainerSetup& setup) {
  seccomp["listenerPath"] = setup.listener_path;
  if (!setup.name.empty()) seccomp["listenerMetadata"] = setup.name;
}

Json permissive_profile() {
  Json profile{{"defaultAction", "SCMP_ACT_ALLOW"}};
  // A filter kills a process of any ABI that it does not name.
#if defined(__x86_64__)
  profile["architectures"] = {"SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"};
#elif defined(__aarch64__)
  profile["architectures"] = {"SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"};
#endif
  return profile;
}

// The broker mounts the container's bpffs over this, which makes the mount point. A real bpffs also
// gives /proc/mounts its line, but a user namespace may not mount one.
Json bpffs_placeholder(Json& config) {
  const Json& namespaces = array_in(config["linux"], "namespaces");
  const bool is_real =
      read_file("/proc/filesystems").value_or("").find("\tbpf\n") != std::string::npos &&
      std::none_of(namespaces.begin(), namespaces.end(),
                   [](const Json& entry) { return entry.at("type") == "user"; });
  const char* type = is_real ? "bpf" : "tmpfs";
  return {{"destination", shim::kBpffsPath},
          {"type", type},
          {"source", type},
          {"options", {"nosuid", "nodev", "noexec"}}};
}

void set_mount(Json& config, const Json& mount) {
  Json& mounts = array_in(config, "mounts");
  erase_elements(mounts,
                 [&](const Json& old) { return old.at("destination") == mount["destination"]; });
  mounts.push_back(mount);
}

Result<> patch(Json& config, const ContainerSetup& setup) {
  if (!config.contains("process") || config["process"].value("args", Json()).empty()) {
    return fail(EINVAL, "it has no process.args; give the config.json of an OCI bundle");
  }
  Json& arguments = config["process"]["args"];
  const bool was_patched = arguments.at(0) == kLauncherInContainer;
  if (!was_patched) arguments.insert(arguments.begin(), kLauncherInContainer);

  Json& seccomp = config["linux"]["seccomp"];
  if (seccomp.empty()) seccomp = permissive_profile();
  const std::string agent = seccomp.value("listenerPath", "");
  if (!was_patched && !agent.empty() && agent != setup.listener_path) {
    return fail(EBUSY,
                "its calls already go to {}, and a container can have one agent; remove that",
                agent);
  }
  if (agent.empty()) add_our_rules(seccomp, setup.for_crun);
  name_listener(seccomp, setup);

  set_mount(config, bpffs_placeholder(config));
  set_mount(config, {{"destination", kLauncherInContainer},
                     {"type", "bind"},
                     {"source", setup.launcher_path},
                     {"options", {"bind", "ro", "nosuid", "nodev"}}});
  return {};
}

std::string as_file(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

std::string make_seccomp_profile(const ContainerSetup& setup) {
  Json profile = permissive_profile();
  name_listener(profile, setup);
  add_our_rules(profile, setup.for_crun);
  return as_file(profile);
}

Result<std::string> patch_bundle_config(const std::string& text, const ContainerSetup& setup) {
  try {
    Json config = Json::parse(text);
    TRY(patch(config, setup));
    return as_file(config);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.NAME] TEXT"
    return fail(EINVAL, "{}; give the config.json of an OCI bundle",
                what.substr(what.find(' ') + 1));
  }
}

}  // namespace xb::cli
