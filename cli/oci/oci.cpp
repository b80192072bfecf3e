#include <sys/stat.h>

#include <climits>
#include <cstdlib>

#include "base/files.hpp"
#include "base/process/process.hpp"
#include "base/scope_guard.hpp"
#include "broker/control/directory.hpp"
#include "cli/commands.hpp"
#include "cli/oci/bundle.hpp"

namespace xb::cli {
namespace {

Result<ContainerSetup> container_setup(const ContainerOptions& options) {
  using broker::Directory;
  return ContainerSetup{
      .listener_path = Directory::configured_path() + "/" + Directory::kOciSocketName,
      .launcher_path = TRY(sibling_executable("xdp-broker-launcher")),
      .name = options.name,
      .for_crun = options.runtime == "crun"};
}

// The file is either as it was or whole, and keeps its owner, its mode and any link to it.
Result<> replace_file(const std::string& path, const std::string& contents) {
  char target[PATH_MAX];
  struct stat old = {};
  if (::realpath(path.c_str(), target) == nullptr || ::stat(target, &old) != 0) {
    return fail_errno("{}", path);
  }
  std::string draft = fmt::format("{}.XXXXXX", target);
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return fail_errno("cannot write beside {}", path);
  const ScopeGuard remove_draft([&] { ::unlink(draft.c_str()); });
  TRY(write_all(file.get(), contents_of(contents)));
  if ((::fchown(file.get(), old.st_uid, old.st_gid) != 0 && errno != EPERM) ||
      ::fchmod(file.get(), old.st_mode & ALLPERMS) != 0 || ::fsync(file.get()) != 0 ||
      ::rename(draft.c_str(), target) != 0) {
    return fail_errno("cannot replace {}", path);
  }
  return {};
}

}  // namespace

Result<> patch_oci_config(const ContainerOptions& options) {
  const std::string& path = options.config_path;
  const Result<std::string> text = read_file(path);
  if (!text) {
    return fail(text.error().code, "cannot read {}: {}; give the config.json of an OCI bundle",
                path, Error{text.error().code}.text());
  }
  const Result<std::string> patched = patch_bundle_config(*text, TRY(container_setup(options)));
  if (!patched) return fail(patched.error().code, "{}: {}", path, patched.error().text());
  return replace_file(path, *patched);
}

Result<> print_seccomp_profile(const ContainerOptions& options) {
  return write_all(STDOUT_FILENO, contents_of(make_seccomp_profile(TRY(container_setup(options)))));
}

}  // namespace xb::cli
