#pragma once

#include <string_view>

#include "bpffs/protocol.hpp"

namespace xb::broker {

// Applies one of bpffs's mount options to its root directory. As in the kernel, an unknown option
// is ignored and a bad value gives EINVAL.
Result<> apply_mount_option(bpffs::Ownership& root, std::string_view key, std::string_view value);

// The same for mount()'s list, such as "mode=700,uid=1".
Result<> apply_mount_options(bpffs::Ownership& root, std::string_view options);

// MOUNT_ATTR_* for mount()'s MS_* flags.
u32 mount_attributes(u64 flags);

}  // namespace xb::broker
