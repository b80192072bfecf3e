#include "supervisor/installation.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <csignal>
#include <filesystem>
#include "base/files.hpp"
#include "base/procfs.hpp"
#include "protocol/build.hpp"

namespace xb::supervisor {
namespace {

constexpr const char* kDataplaneName = "xdp-broker-dataplane";
constexpr const char* kCompilerName = "xdp-broker-jit";

// Symbolic links stay unresolved, since an upgrade may be a change of one.
std::string own_path() {
  const std::string invoked =
      reinterpret_cast<const char*>(::getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  std::error_code ignored;
  return invoked.starts_with("/proc/") ? link_target("/proc/self/exe")
                                       : std::filesystem::absolute(invoked, ignored).string();
}

Result<> check_build(const char* name, const SharedFd& executable) {
  constexpr int kPatienceMs = 8'000;
  Inquiry asked = TRY(Inquiry::start(
      {.path = name, .arguments = {std::string(protocol::kBuildFlag)}, .executable = executable}));
  (void)asked.process().await_end(kPatienceMs);
  const Result<std::string> build = asked.finish();
  if (!build) return fail(ENOEXEC, "{} {}", name, build.error().text());
  if (build->find(protocol::kBuildId) != std::string::npos) return {};
  return fail(ENOEXEC, "{} is not of {}; install all parts of one build", name,
              static_cast<const char*>(protocol::kBuildId));
}

}  // namespace

Result<Installation> Installation::find() {
  Result<Fd> compiler = open_file(TRY(sibling_executable(kCompilerName)), O_RDONLY);
  if (!compiler && compiler.error().code != ENOENT) return fail(compiler.error());
  const SharedFd self = share(TRY(open_file("/proc/self/exe", O_RDONLY)));
  const SharedFd dataplane =
      share(TRY(open_file(TRY(sibling_executable(kDataplaneName)), O_RDONLY)));
  return Installation{own_path(), self, dataplane,
                      compiler ? share(std::move(*compiler)) : nullptr};
}

Result<> Installation::check() const {
  TRY(check_build(kDataplaneName, dataplane));
  return compiler ? check_build(kCompilerName, compiler) : Result<>();
}

Result<Inquiry> Inquiry::start(Command command) {
  Fd output = TRY(owned(::memfd_create("output", MFD_CLOEXEC), "memfd_create"));
  command.fds = {{output.get(), STDOUT_FILENO}, {output.get(), STDERR_FILENO}};
  return Inquiry(TRY(spawn(command)), std::move(output));
}

Result<std::string> Inquiry::finish() {
  constexpr size_t kMostText = 2000;
  if (!process_) return fail(ECHILD);
  const bool has_ended = process_.await_end(0);
  ::killpg(process_.pid(), SIGKILL);  // If it leads a group.
  (void)process_.send_signal(SIGKILL);
  const Exit exit = TRY(process_.reap());
  std::string text(kMostText, '\0');
  text.resize(TRY(checked(::pread(output_.get(), text.data(), text.size(), 0), "read its output")));
  text.erase(text.find_last_not_of('\n') + 1);
  if (!has_ended) return fail(ETIMEDOUT, "did not answer");
  if (exit.signal == 0 && exit.status == 0) return text;
  return fail(ENOEXEC, "{}{}{}", exit.text(), text.empty() ? "" : ": ", text);
}

}  // namespace xb::supervisor
