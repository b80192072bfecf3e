#include "broker/files/mount_options.hpp"

#include <sys/mount.h>
#include <sys/stat.h>

#include "base/numbers.hpp"

namespace xb::broker {
namespace {

Result<u32> parse_option_number(std::string_view text, int base) {
  const std::optional<u32> number = parse_number<u32>(text, base);
  if (!number || *number == ~0U) return fail(EINVAL);
  return *number;
}

}  // namespace

Result<> apply_mount_option(bpffs::Ownership& root, std::string_view key, std::string_view value) {
  if (key == "mode") root.mode = S_ISVTX | (TRY(parse_option_number(value, 8)) & ALLPERMS);
  if (key == "uid") root.uid = TRY(parse_option_number(value, 10));
  if (key == "gid") root.gid = TRY(parse_option_number(value, 10));
  if (key.starts_with("delegate_")) {
    return fail(EOPNOTSUPP, "bpffs option {}: BPF tokens are not supported", key);
  }
  return {};
}

Result<> apply_mount_options(bpffs::Ownership& root, std::string_view options) {
  while (!options.empty()) {
    const std::string_view option = options.substr(0, options.find(','));
    options.remove_prefix(std::min(option.size() + 1, options.size()));
    const std::string_view key = option.substr(0, option.find('='));
    TRY(apply_mount_option(root, key, option.substr(std::min(key.size() + 1, option.size()))));
  }
  return {};
}

u32 mount_attributes(u64 flags) {
  constexpr std::pair<u64, u32> kAttributes[] = {
      {MS_RDONLY, MOUNT_ATTR_RDONLY},         {MS_NOSUID, MOUNT_ATTR_NOSUID},
      {MS_NODEV, MOUNT_ATTR_NODEV},           {MS_NOEXEC, MOUNT_ATTR_NOEXEC},
      {MS_NODIRATIME, MOUNT_ATTR_NODIRATIME}, {MS_NOSYMFOLLOW, MOUNT_ATTR_NOSYMFOLLOW},
  };
  u32 attributes = 0;
  for (const auto& [flag, attribute] : kAttributes) {
    if ((flags & flag) != 0) attributes |= attribute;
  }
  if ((flags & MS_STRICTATIME) != 0) return attributes | MOUNT_ATTR_STRICTATIME;
  return (flags & MS_NOATIME) != 0 ? attributes | MOUNT_ATTR_NOATIME : attributes;
}

}  // namespace xb::broker
