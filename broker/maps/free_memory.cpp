#include "broker/maps/free_memory.hpp"

#include <algorithm>
#include <optional>

#include "base/files.hpp"
#include "base/numbers.hpp"

namespace xb::broker {
namespace {

struct CgroupVersion {
  std::string_view membership;  // What precedes our path in /proc/self/cgroup.
  std::string_view mount, limit_file, usage_file;
  std::string_view reclaimable_label;  // In memory.stat.
};
constexpr CgroupVersion kCgroupVersions[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "\ntotal_inactive_file "},
};

// The rest of the line of a file that has `label`; empty if there is none.
std::string text_after(const std::string& path, std::string_view label) {
  const std::string text = read_file(path).value_or("");
  const size_t found = text.find(label);
  if (found == std::string::npos) return {};
  const size_t start = std::min(text.find_first_not_of(' ', found + label.size()), text.size());
  return text.substr(start, text.find('\n', start) - start);
}

std::optional<u64> number_after(const std::string& path, std::string_view label = "") {
  const std::string text = text_after(path, label);
  return parse_number<u64>(text.substr(0, text.find(' ')));
}

u64 room_in(const std::string& cgroup, const CgroupVersion& version) {
  const auto limit = number_after(fmt::format("{}/{}", cgroup, version.limit_file));
  if (!limit) return ~u64{0};
  const u64 usage = number_after(fmt::format("{}/{}", cgroup, version.usage_file)).value_or(0);
  const u64 cache = number_after(cgroup + "/memory.stat", version.reclaimable_label).value_or(0);
  return *limit - std::min(*limit, usage - std::min(usage, cache));
}

}  // namespace

Result<u64> free_memory(const std::string& root) {
  const auto available_kib = number_after(root + "/proc/meminfo", "MemAvailable:");
  if (!available_kib) return fail(ENOMEM, "/proc/meminfo does not say how much is available");
  u64 room = *available_kib * 1024;
  for (const CgroupVersion& version : kCgroupVersions) {
    // The limit of every ancestor counts too.
    std::string path = text_after(root + "/proc/self/cgroup", version.membership) + "/";
    for (size_t end = path.rfind('/'); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      room = std::min(room, room_in(fmt::format("{}{}{}", root, version.mount, path), version));
    }
  }
  return room;
}

}  // namespace xb::broker
