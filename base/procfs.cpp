#include "base/procfs.hpp"

#include <dirent.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>
#include <sstream>

#include "base/files.hpp"
#include "base/numbers.hpp"

namespace xb {
namespace {

// Numbered as in proc(5), from 3 up.
Result<u64> stat_field(int process, int number) {
  const std::string text = TRY(read_file(fmt::format("/proc/{}/stat", process)));
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  std::string field;
  for (int at = 3; at <= number; ++at) fields >> field;
  return std::strtoull(field.c_str(), nullptr, 10);
}

}  // namespace

std::string link_target(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = ::readlink(path.c_str(), target, sizeof(target));
  return {target, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

Result<std::vector<int>> numbered_entries(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(directory.c_str()), ::closedir);
  if (!listing) return fail_errno("{}", directory);
  std::vector<int> numbers;
  while (const dirent* entry = ::readdir(listing.get())) {
    if (const auto number = parse_number<int>(entry->d_name)) numbers.push_back(*number);
  }
  return numbers;
}

Result<u64> start_time_of(int process) { return stat_field(process, 22); }

Result<int> parent_of(int process) { return static_cast<int>(TRY(stat_field(process, 4))); }

bool is_alone_in_mount_namespace(int process) {
  const auto namespace_of = [](int one) {
    return link_target(fmt::format("/proc/{}/ns/mnt", one));
  };
  const std::string own = namespace_of(process);
  const std::vector<int> all = numbered_entries("/proc").value_or(std::vector<int>());
  return !own.empty() && std::count_if(all.begin(), all.end(),
                                       [&](int one) { return namespace_of(one) == own; }) == 1;
}

Result<u64> read_meminfo(std::string_view field) {
  const std::string text = "\n" + TRY(read_file("/proc/meminfo"));
  const std::string label = fmt::format("\n{}:", field);
  const size_t start = text.find(label);
  if (start == std::string::npos) return fail(ENOENT, "/proc/meminfo lacks {}", field);
  return std::strtoull(&text[start + label.size()], nullptr, 10);
}

}  // namespace xb
