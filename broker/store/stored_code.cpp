#include "broker/store/stored_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/files.hpp"
#include "base/log.hpp"

namespace xb::broker {
namespace {

// Of every extension that LLVM 14 can choose by itself.
constexpr std::string_view kInstructionSetPrefixes[] = {
    "3dnow",  "abm",  "adx",  "aes",  "avx",  "bmi",   "cx16",    "erms",
    "f16c",   "fma",  "fsrm", "gfni", "lahf", "movbe", "pclmul",  "pni",
    "popcnt", "sha_", "sse",  "ssse", "tbm",  "vaes",  "vpclmul", "xop"};

std::vector<std::string> words_of(const std::string& line) {
  std::vector<std::string> words;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

// Ends an object that is followed by the job that it was compiled from, and by the size of that.
constexpr std::string_view kJobMark = "xdpbjob1";

// The stored contents are a line of the flags that the object needs, and then the ELF file, which a
// loader reads by its own headers whatever follows.
Result<Bytes> object_if_runnable(const Bytes& contents, const std::vector<std::string>& cpu_flags) {
  const auto line_end = std::find(contents.begin(), contents.end(), '\n');
  if (line_end == contents.end()) return fail(EBADMSG, "a stored object is malformed");
  for (const std::string& needed : words_of({contents.begin(), line_end})) {
    if (std::find(cpu_flags.begin(), cpu_flags.end(), needed) == cpu_flags.end()) {
      return fail(ENOEXEC, "a stored object needs {}, which this CPU lacks", needed);
    }
  }
  return Bytes(line_end + 1, contents.end());
}

}  // namespace

const std::vector<std::string>& instruction_set_flags() {
  static const std::vector<std::string> flags = [] {
    const std::string text = read_file("/proc/cpuinfo").value_or("");
    const size_t start = std::min(text.find("\nflags"), text.size());
    std::vector<std::string> all = words_of(text.substr(start, text.find('\n', start + 1) - start));
    std::erase_if(all, [](const std::string& flag) {
      return std::none_of(std::begin(kInstructionSetPrefixes), std::end(kInstructionSetPrefixes),
                          [&](std::string_view prefix) { return flag.starts_with(prefix); });
    });
    return all;
  }();
  return flags;
}

Result<> store_code(const Store& store, const protocol::CompileJob& job, Tuning tuning,
                    ByteView object) {
  std::string needs;
  if (tuning == Tuning::this_cpu) {
    if (instruction_set_flags().empty()) return fail(ENOENT, "/proc/cpuinfo lists no CPU flags");
    needs = fmt::format("{}", fmt::join(instruction_set_flags(), " "));
  }
  Bytes contents(needs.begin(), needs.end());
  contents.push_back('\n');
  contents.insert(contents.end(), object.begin(), object.end());
  // So that a later release can compile it again.
  const Bytes source = encode(job).bytes;
  const u64 size = source.size();
  for (const ByteView part : {ByteView(source), bytes_of(size), contents_of(kJobMark)})
    contents.insert(contents.end(), part.begin(), part.end());
  return store.put(Signed::native_object, subject_of_code(job, tuning), contents);
}

Result<Bytes> find_stored_code(const Store& store, const protocol::CompileJob& job,
                               const std::vector<std::string>& cpu_flags) {
  for (const Tuning tuning : {Tuning::this_cpu, Tuning::any_cpu}) {
    Result<Bytes> object = store.get(Signed::native_object, subject_of_code(job, tuning))
                               .and_then([&](const Bytes& contents) {
                                 return object_if_runnable(contents, cpu_flags);
                               });
    if (object) return object;
    if (object.error().code != ENOENT) {
      log::warning("program '{}': {}", job.name, object.error().text());
    }
  }
  return fail(ENOENT,
              "the store has no usable object for it; sign it on a host with {} possible CPUs",
              possible_cpus());
}

}  // namespace xb::broker
