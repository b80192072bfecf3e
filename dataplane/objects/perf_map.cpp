#include "dataplane/objects/perf_map.hpp"

#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/scope_guard.hpp"
#include "protocol/native_object.hpp"

namespace xb::dataplane {
namespace {

// An empty symbol, which tells our files from those of other programs.
constexpr std::string_view kFirstLine = "0 0 xdp-broker-dataplane\n";

// A running dataplane holds a lock on its file.
bool is_left_over(const char* path) {
  const Result<Fd> file = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat status {};
  if (!file || ::fstat(file->get(), &status) != 0 || status.st_uid != ::geteuid()) return false;
  std::string start(kFirstLine.size(), '\0');
  return ::pread(file->get(), start.data(), start.size(), 0) > 0 && start == kFirstLine &&
         ::flock(file->get(), LOCK_EX | LOCK_NB) == 0;
}

void remove_left_overs() {
  glob_t found{};
  const ScopeGuard release([&] { ::globfree(&found); });
  if (::glob("/tmp/perf-*.map", GLOB_NOSORT, nullptr, &found) != 0) return;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    if (is_left_over(path)) ::unlink(path);
  }
}

Result<> replace_contents(const Fd& file, std::string_view contents) {
  TRY(checked(::ftruncate(file.get(), 0), "ftruncate"));
  return write_all(file.get(), contents_of(contents));
}

Result<Fd> create_perf_map() {
  Fd file = TRY(open_file(fmt::format("/tmp/perf-{}.map", ::getpid()),
                          O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600));
  TRY(checked(::flock(file.get(), LOCK_EX | LOCK_NB), "flock"));
  TRY(replace_contents(file, kFirstLine));
  return file;
}

}  // namespace

PerfMap::PerfMap() {
  remove_left_overs();
  if (Result<Fd> file = create_perf_map()) {
    file_ = std::move(*file);
  } else {
    log::debug("programs will have no names in perf: {}", file.error().text());
  }
}

void PerfMap::add(u32 program_id, const std::string& program_name, const NativeCode& code) {
  if (!file_) return;
  std::string lines;
  for (const NativeCode::Function& function : code.functions()) {
    const bool is_whole =
        function.name == protocol::kEntrySymbol || function.name == protocol::kBurstSymbol;
    const std::string part = is_whole ? "" : ":" + function.name;
    lines += fmt::format("{:x} {:x} bpf_prog_{}_{}{}\n", reinterpret_cast<u64>(function.address),
                         function.size, program_id, program_name, part);
  }
  lines_[program_id] = std::move(lines);

  std::string contents(kFirstLine);
  for (const auto& program : lines_) contents += program.second;
  if (const Result<> written = replace_contents(file_, contents); !written) {
    log::debug("cannot name program {} for perf: {}", program_id, written.error().text());
  }
}

}  // namespace xb::dataplane
