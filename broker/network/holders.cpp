#include "broker/network/holders.hpp"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "base/files.hpp"
#include "base/procfs.hpp"
#include "broker/network/namespace.hpp"

namespace xb::broker {
namespace {

using WantedHolder = std::function<bool(const NamespaceHolder&)>;

// Those of a process that has just ended are none.
std::vector<std::string> numbered_paths(const std::string& directory) {
  std::vector<std::string> paths;
  for (const int number : numbered_entries(directory).value_or(std::vector<int>())) {
    paths.push_back(fmt::format("{}/{}", directory, number));
  }
  return paths;
}

// The number in "net:[4026531840]", or 0.
u64 network_id_in(std::string_view name) {
  constexpr std::string_view kPrefix = "net:[";
  u64 id = 0;
  if (name.starts_with(kPrefix)) std::from_chars(name.begin() + kPrefix.size(), name.end(), id);
  return id;
}

// mountinfo writes blanks and backslashes as \ooo.
std::string unescape_mount_point(std::string path) {
  for (size_t at = 0; at + 3 < path.size(); ++at) {
    if (path[at] != '\\') continue;
    int character = 0;
    std::from_chars(&path[at + 1], &path[at + 4], character, 8);
    path.replace(at, 4, 1, static_cast<char>(character));
  }
  return path;
}

std::vector<NamespaceHolder> mounts_seen_by(const std::string& process) {
  std::vector<NamespaceHolder> mounts;
  std::istringstream lines(read_file(process + "/mountinfo").value_or(""));
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" - nsfs ") == std::string::npos) continue;
    std::string skipped;
    std::string root;
    std::string mount_point;
    std::istringstream(line) >> skipped >> skipped >> skipped >> root >> mount_point;
    if (const u64 id = network_id_in(root)) {
      mounts.push_back({id, process, unescape_mount_point(mount_point)});
    }
  }
  return mounts;
}

std::optional<NamespaceHolder> find_mount(const std::vector<std::string>& processes,
                                          const WantedHolder& wanted) {
  std::set<std::string> seen_views;
  for (const std::string& process : processes) {
    const std::string view = link_target(process + "/ns/mnt") + link_target(process + "/root");
    if (!seen_views.insert(view).second) continue;
    for (NamespaceHolder& mount : mounts_seen_by(process)) {
      if (wanted(mount)) return std::move(mount);
    }
  }
  return std::nullopt;
}

// Looks at each PROCESS/`directory`/NUMBER`suffix`.
std::optional<NamespaceHolder> find_link(const std::vector<std::string>& processes,
                                         const char* directory, const char* suffix,
                                         const WantedHolder& wanted) {
  for (const std::string& process : processes) {
    for (const std::string& entry : numbered_paths(process + directory)) {
      NamespaceHolder link = {network_id_in(link_target(entry + suffix)), entry + suffix};
      if (link.network_id != 0 && wanted(link)) return link;
    }
  }
  return std::nullopt;
}

// The path is another's to change, so it must not lead us into a file system that stalls.
Result<Fd> locate_mount(const NamespaceHolder& mount) {
  const Fd root = TRY(open_file(mount.proc_path + "/root", O_PATH));
  open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_CACHED};
  return owned(::syscall(SYS_openat2, root.get(), mount.mount_point.c_str(), &how, sizeof(how)),
               "find a namespace's mount");
}

}  // namespace

bool NamespaceHolder::still_holds() const {
  if (mount_point.empty()) return network_id_in(link_target(proc_path)) == network_id;
  const std::vector<NamespaceHolder> mounts = mounts_seen_by(proc_path);
  return std::any_of(mounts.begin(), mounts.end(),
                     [&](const NamespaceHolder& mount) { return mount.network_id == network_id; });
}

Result<Fd> NamespaceHolder::open_namespace() const {
  const Fd location = TRY(mount_point.empty() ? open_file(proc_path, O_PATH) : locate_mount(*this));
  struct statfs file_system {};
  TRY(checked(::fstatfs(location.get(), &file_system), "identify a namespace"));
  if (file_system.f_type != NSFS_MAGIC || TRY(namespace_id(location.get())) != network_id) {
    return fail(ESTALE);
  }
  return open_file(path_of_fd(location.get()), O_RDONLY);
}

std::optional<NamespaceHolder> find_namespace_holder(std::span<const pid_t> ignored_processes,
                                                     const WantedHolder& wanted) {
  std::vector<std::string> processes = numbered_paths("/proc");
  if (auto mount = find_mount(processes, wanted)) return mount;
  for (const pid_t process : ignored_processes) {
    std::erase(processes, fmt::format("/proc/{}", process));
  }
  if (auto thread = find_link(processes, "/task", "/ns/net", wanted)) return thread;
  return find_link(processes, "/fd", "", wanted);
}

}  // namespace xb::broker
