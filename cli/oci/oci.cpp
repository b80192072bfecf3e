#include <sys/stat.h>

#include <climits>
#include <cstdlib>

#include "base/files.hpp"
#include "base/process/process.hpp"
#include "base/replace_file.hpp"
#include "cli/commands.hpp"
#include "cli/oci/bundle.hpp"
#include "supervisor/directory.hpp"

namespace xb::cli {
namespace {

Result<ContainerSetup> container_setup(const ContainerOptions& options) {
  using supervisor::Directory;
  const std::string launcher = TRY(sibling_executable("xdp-broker-launcher"));
  return ContainerSetup{
      .listener_path = Directory::configured_path() + "/" + Directory::kOciSocketName,
      .launcher_path = launcher,
      .name = options.name,
      .for_crun = options.runtime == "crun"};
}

// The file keeps its owner, its mode and any symbolic link to it.
Result<> replace_contents(const std::string& path, const std::string& contents) {
  char target[PATH_MAX];
  struct stat old = {};
  if (::realpath(path.c_str(), target) == nullptr || ::stat(target, &old) != 0) {
    return fail_errno("{}", path);
  }
  return replace_file(target, contents_of(contents),
                      {old.st_mode & ALLPERMS, old.st_uid, old.st_gid});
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
  return replace_contents(path, *patched);
}

Result<> print_seccomp_profile(const ContainerOptions& options) {
  return write_all(STDOUT_FILENO, contents_of(make_seccomp_profile(TRY(container_setup(options)))));
}

}  // namespace xb::cli
