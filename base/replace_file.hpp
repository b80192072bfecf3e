#pragma once

#include <sys/types.h>

#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace xb {

struct FileOwnership {
  mode_t mode = 0644;
  uid_t uid = -1;  // Ours, as it also is if we may not give the file away.
  gid_t gid = -1;
};

// Whatever happens meanwhile, the file is either as it was or whole.
Result<> replace_file(const std::string& path, ByteView contents,
                      const FileOwnership& ownership = {});

}  // namespace xb
