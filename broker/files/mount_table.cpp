#include "broker/files/mount_table.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <vector>

namespace xb::broker {
namespace {

struct Mount {
  std::vector<std::string> fields;
  std::string place;
  size_t type_at = 0;
  bool is_ours = false;
};

Mount parse(const std::string& line, bool is_mountinfo) {
  Mount mount;
  std::istringstream words(line);
  for (std::string word; std::getline(words, word, ' ');) mount.fields.push_back(word);
  auto& fields = mount.fields;
  mount.type_at =
      is_mountinfo ? std::find(fields.begin(), fields.end(), "-") - fields.begin() + 1 : 2;
  const size_t place_at = is_mountinfo ? 4 : 1;
  if (std::max(mount.type_at + 1, place_at) >= fields.size()) return mount;
  mount.place = fields[place_at];
  mount.is_ours = fields[mount.type_at] == "fuse.bpf";
  if (mount.is_ours) fields[mount.type_at] = fields[is_mountinfo ? mount.type_at + 1 : 0] = "bpf";
  return mount;
}

}  // namespace

std::string with_plain_bpffs(const std::string& table, bool is_mountinfo) {
  std::vector<Mount> mounts;
  std::istringstream lines(table);
  for (std::string line; std::getline(lines, line);) mounts.push_back(parse(line, is_mountinfo));
  for (Mount& ours : mounts) {
    if (!ours.is_ours) continue;
    for (auto other = mounts.rbegin(); other != mounts.rend(); ++other) {
      if (other->is_ours || other->place != ours.place || other->fields[other->type_at] != "bpf")
        continue;
      if (is_mountinfo && ours.fields[1] == other->fields[0]) ours.fields[1] = other->fields[1];
      *other = {};
    }
  }
  std::string text;
  for (const Mount& mount : mounts) {
    if (!mount.fields.empty()) text += fmt::format("{}\n", fmt::join(mount.fields, " "));
  }
  return text;
}

}  // namespace xb::broker
