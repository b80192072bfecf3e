#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>

#include <array>

#include <filesystem>
#include "base/process/process.hpp"
#include "broker/common/libbpf_options.hpp"
#include "cli/capture/capture_file.hpp"
#include "cli/commands.hpp"
#include "cli/errors.hpp"
#include "shim/rules.hpp"

namespace xb::cli {
namespace {

using BpfObject = std::unique_ptr<bpf_object, void (*)(bpf_object*)>;

// The largest frame of a test run, with fragments, and room for it to grow.
constexpr size_t kReplayBufferSize = 128 * 1024;

Result<bpf_program*> choose_program(const bpf_object& object, const ReplayOptions& options) {
  std::vector<bpf_program*> candidates;
  std::vector<std::string> names;
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, &object) {
    // As `ip` does, take a program in a section of any name for XDP.
    if (::bpf_program__type(program) == BPF_PROG_TYPE_UNSPEC) {
      ::bpf_program__set_type(program, BPF_PROG_TYPE_XDP);
    }
    if (::bpf_program__type(program) != BPF_PROG_TYPE_XDP) continue;
    names.emplace_back(::bpf_program__name(program));
    if (options.program.empty() || options.program == names.back()) candidates.push_back(program);
  }
  if (candidates.size() == 1) return candidates.front();
  if (names.empty()) return fail(ENOENT, "{} has no XDP program", options.object);
  return fail(EINVAL, "choose one of the programs in {} with --program: {}", options.object,
              fmt::join(names, ", "));
}

struct ReplayCounts {
  std::array<u64, XDP_REDIRECT + 1> verdicts{};
  u64 cut_short = 0;
  u64 not_run = 0;

  void print(FILE* to) const {
    for (u32 verdict = 0; verdict < verdicts.size(); ++verdict) {
      fmt::print(to, "{:<13}{}\n", verdict_name(verdict), verdicts[verdict]);
    }
    if (cut_short != 0) {
      tell_user(fmt::format("{} frames were captured only in part, and ran as such", cut_short));
    }
    if (not_run != 0) {
      tell_user(
          fmt::format("{} frames did not run: shorter than an Ethernet header, or too long "
                      "for the program; capture with GRO and TSO off",
                      not_run));
    }
  }
};

Result<> run_frames(int program, const FrameReader& next_frame, std::optional<PcapngWriter>& output,
                    ReplayCounts& counts) {
  Bytes after(kReplayBufferSize);
  while (const std::optional<RecordedFrame> record = TRY(next_frame())) {
    const Passage::Frame& before = record->frame;
    bpf_test_run_opts run;
    broker::clear_options(run);
    run.data_in = before.bytes.data();
    run.data_size_in = before.bytes.size();
    run.data_out = after.data();
    run.data_size_out = after.size();
    if (const int error = -::bpf_prog_test_run_opts(program, &run); error != 0) {
      if (error != EINVAL && error != ENOMEM) return fail_errno("cannot run the program");
      ++counts.not_run;
      continue;
    }
    if (before.bytes.size() < before.length) ++counts.cut_short;
    const u32 verdict = run.retval <= XDP_REDIRECT ? run.retval : u32{XDP_ABORTED};
    ++counts.verdicts[verdict];
    if (!output) continue;
    TRY(output->write({.nanoseconds = record->nanoseconds,
                       .verdict = verdict,
                       .before = before,
                       .after = {{after.data(), run.data_size_out}, run.data_size_out}}));
  }
  return {};
}

Result<> check_output_is_no_input(const ReplayOptions& options) {
  for (const std::string& input :
       {options.object, options.input == "-" ? "/dev/stdin" : options.input}) {
    std::error_code does_not_exist;
    if (std::filesystem::equivalent(input, options.output, does_not_exist)) {
      return fail(EINVAL, "{} is an input too, and would be overwritten; write to another file",
                  options.output);
    }
  }
  return {};
}

Result<BpfObject> open_object(const std::string& path) {
  if (::access(path.c_str(), R_OK) != 0) return fail_errno("cannot read {}", path);
  // Its warnings would come ahead of our one line. Those of a load hold the verifier's log.
  const libbpf_print_fn_t printer = ::libbpf_set_print(nullptr);
  BpfObject object(::bpf_object__open(path.c_str()), ::bpf_object__close);
  ::libbpf_set_print(printer);
  if (object) return object;
  return fail(ENOEXEC,
              "{} is not a BPF object that libbpf can open; give one from `clang -target bpf`, and "
              "then the capture file",
              path);
}

Result<> replay_under_private_broker(char** own_arguments) {
  TRY(require_root("replay"));
  std::string self = TRY(sibling_executable("xdp-broker"));
  own_arguments[0] = self.data();
  return run({.is_private = true, .command = own_arguments});
}

}  // namespace

Result<> replay(const ReplayOptions& options) {
  if (!shim::is_under_broker()) return replay_under_private_broker(options.own_arguments);
  TRY(check_output_is_no_input(options));
  const BpfObject object = TRY(open_object(options.object));
  const FrameReader input = TRY(open_capture_file(options.input));
  const bpf_program* program = TRY(choose_program(*object, options));
  if (::bpf_object__load(object.get()) != 0) return fail_errno("cannot load {}", options.object);

  std::optional<PcapngWriter> output;
  if (!options.output.empty()) {
    output = TRY(PcapngWriter::create(options.output, ::bpf_program__name(program)));
  }
  ReplayCounts counts;
  // What ran before a fault in the file is still worth having.
  Result<> ran = run_frames(::bpf_program__fd(program), input, output, counts);
  counts.print(options.output == "-" ? stderr : stdout);
  if (output) TRY(output->flush());
  return ran;
}

}  // namespace xb::cli
