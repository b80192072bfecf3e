#include "base/replace_file.hpp"

#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>

#include "base/files.hpp"
#include "base/scope_guard.hpp"

namespace xb {

Result<> replace_file(const std::string& path, ByteView contents, const FileOwnership& ownership) {
  std::string draft = path + ".XXXXXX";
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return fail_errno("cannot write beside {}", path);
  ScopeGuard remove_draft([&] { ::unlink(draft.c_str()); });
  TRY(write_all(file.get(), contents));
  if ((::fchown(file.get(), ownership.uid, ownership.gid) != 0 && errno != EPERM) ||
      ::fchmod(file.get(), ownership.mode) != 0 || ::fsync(file.get()) != 0 ||
      ::rename(draft.c_str(), path.c_str()) != 0) {
    return fail_errno("cannot replace {}", path);
  }
  remove_draft.dismiss();
  return {};
}

}  // namespace xb
