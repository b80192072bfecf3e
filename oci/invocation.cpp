#include "oci/invocation.hpp"

#include <unistd.h>

#include <filesystem>
#include <sstream>

namespace xb::oci {
namespace {

// The options of runc and crun that have a value, each between spaces.
constexpr std::string_view kGlobalOptions =
    " root log log-format log-level criu rootless cgroup-manager broker-dir real-runtime ";
constexpr std::string_view kCommandOptions =
    " bundle b config f console-socket pidfd-socket pid-file preserve-fds process p cwd env e"
    " user u additional-gids g process-label apparmor cap c cgroup ";

struct Option {
  std::string name;
  std::string value;
};

// Takes "--name=value", "--name value" or "--name" off the front. One dash does as well.
Option take_option(std::span<char* const>& words, std::string_view with_values) {
  std::string word = words.front();
  words = words.subspan(1);
  word.erase(0, word.find_first_not_of('-'));
  if (const size_t sign = word.find('='); sign != std::string::npos)
    return {word.substr(0, sign), word.substr(sign + 1)};
  if (words.empty() || with_values.find(" " + word + " ") == std::string::npos) return {word};
  Option option{word, words.front()};
  words = words.subspan(1);
  return option;
}

void read_command(Invocation& invocation, std::span<char* const> words) {
  while (!words.empty()) {
    if (words.front()[0] != '-') {
      if (invocation.id.empty()) invocation.id = words.front();
      if (invocation.command == "exec") return;  // The rest is the container's.
      words = words.subspan(1);
      continue;
    }
    const Option option = take_option(words, kCommandOptions);
    if (option.name == "bundle" || option.name == "b") invocation.bundle = option.value;
    if (option.name == "process" || option.name == "p") invocation.process = option.value;
    if (option.name == "config" || option.name == "f") invocation.config = option.value;
  }
}

}  // namespace

Invocation Invocation::parse(std::span<char* const> words) {
  Invocation invocation;
  if (const char* directory = std::getenv("XDP_BROKER_DIR"))
    invocation.broker_directory = directory;
  while (!words.empty() && words.front()[0] == '-') {
    const auto first = words.begin();
    const Option option = take_option(words, kGlobalOptions);
    if (option.name == "broker-dir") {
      invocation.broker_directory = option.value;
    } else if (option.name == "real-runtime") {
      invocation.runtime = option.value;
    } else {
      invocation.arguments.insert(invocation.arguments.end(), first, words.begin());
    }
    if (option.name == "root") invocation.root = option.value;
    if (option.name == "log") invocation.log = option.value;
    invocation.has_crun_option |= option.name == "cgroup-manager";
  }
  if (invocation.broker_directory.empty()) invocation.broker_directory = "/run/xdp-broker";
  invocation.arguments.insert(invocation.arguments.end(), words.begin(), words.end());
  if (words.empty()) return invocation;
  invocation.command = words.front();
  read_command(invocation, words.subspan(1));
  return invocation;
}

Result<std::string> Invocation::find_runtime() const {
  if (runtime.find('/') != std::string::npos) return runtime;
  // Each engine gets its own default: containerd and Docker pass --root, and Podman does not.
  std::vector<std::string> names{"crun", "runc"};
  if (!root.empty() && !has_crun_option) std::swap(names[0], names[1]);
  if (!runtime.empty()) names = {runtime};

  // Podman gives some commands no PATH.
  const char* path = std::getenv("PATH");
  const std::string places =
      fmt::format("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{}",
                  path != nullptr ? path : "");
  for (const std::string& name : names) {
    std::istringstream directories(places);
    for (std::string directory; std::getline(directories, directory, ':');) {
      std::string file = fmt::format("{}/{}", directory, name);
      std::error_code ignored;
      if (directory.starts_with('/') && ::access(file.c_str(), X_OK) == 0 &&
          !std::filesystem::equivalent(file, "/proc/self/exe", ignored)) {
        return file;
      }
    }
  }
  return fail(ENOENT, "{} is not installed; install it, or give --real-runtime=PATH", names[0]);
}

}  // namespace xb::oci
