#include <linux/capability.h>

#include <algorithm>
#include <ctime>

#include "broker/bpf/client_log.hpp"
#include "broker/bpf/submission.hpp"
#include "broker/commands/groups.hpp"
#include "broker/programs/extension_target.hpp"
#include "broker/source_ir/source_ir.hpp"
#include "broker/verify/allow_list.hpp"

// BPF_PROG_LOAD.
namespace xb::broker {
namespace {

constexpr u32 kMaxInstructions = 1'000'000;
constexpr u32 kKnownProgramFlags = BPF_F_STRICT_ALIGNMENT | BPF_F_ANY_ALIGNMENT |
                                   BPF_F_TEST_RND_HI32 | BPF_F_TEST_STATE_FREQ | BPF_F_SLEEPABLE |
                                   BPF_F_XDP_HAS_FRAGS | abi::kProgXdpDevBoundOnly |
                                   abi::kProgTestRegInvariants | abi::kFlagTokenFd;

// What the kernel checks before it reads the program. The verifier checks the capabilities of the
// other program types.
Result<> check_caller(const Request& request) {
  const abi::ProgLoadAttr& attr = request.attr.prog_load;
  if ((attr.prog_flags & ~kKnownProgramFlags) != 0) return fail(EINVAL);
  if ((attr.prog_flags & abi::kFlagTokenFd) != 0) return request.refuse_token(attr.prog_token_fd);
  TRY(request.require_bpf_enabled());
  const u32 limit = request.require(CAP_BPF) ? kMaxInstructions : BPF_MAXINSNS;
  if (attr.insn_cnt == 0 || attr.insn_cnt > limit) return fail(E2BIG);
  if (attr.prog_type == BPF_PROG_TYPE_XDP || attr.prog_type == BPF_PROG_TYPE_EXT) {
    TRY(request.require(CAP_BPF));
    TRY(request.require(CAP_NET_ADMIN));
  }
  if (attr.prog_type == BPF_PROG_TYPE_EXT) TRY(request.require(CAP_PERFMON));
  return {};
}

Result<> refuse_missing_features(const abi::ProgLoadAttr& attr) {
  if (attr.prog_ifindex != 0) {
    const bool bound_only = (attr.prog_flags & abi::kProgXdpDevBoundOnly) != 0;
    return fail(bound_only ? EOPNOTSUPP : EINVAL,
                "xdp-broker neither offloads a program nor binds it to a device");
  }
  if (attr.core_relo_cnt != 0) {
    return fail(EOPNOTSUPP, "xdp-broker applies no CO-RE relocations; let the loader apply them");
  }
  if (attr.signature != 0) return fail(EOPNOTSUPP, "xdp-broker checks no kernel signatures");
  if (attr.entry_cnt != 0) return fail(EOPNOTSUPP, "xdp-broker runs one entry point of a program");
  return {};
}

// The program that an extension is for; null for any other type.
Result<std::shared_ptr<Program>> find_load_target(const Request& request) {
  const abi::ProgLoadAttr& attr = request.attr.prog_load;
  const bool is_extension = attr.prog_type == BPF_PROG_TYPE_EXT;
  if (is_extension && attr.expected_attach_type != 0) return fail(EINVAL);
  if (attr.attach_prog_fd == 0) {
    if (is_extension) return fail(EINVAL, "Cannot replace kernel functions");
    return nullptr;
  }
  const auto target = request.object<Program>(attr.attach_prog_fd);
  if (!target) return fail(request.object<Btf>(attr.attach_prog_fd) ? abi::kENOTSUPP : EINVAL);
  if (attr.prog_type == BPF_PROG_TYPE_TRACING) {
    return fail(EOPNOTSUPP, "fentry and fexit cannot trace a program that runs in xdp-broker");
  }
  if (!is_extension) return fail(EINVAL);
  return *target;
}

// An extension of an XDP function is an ordinary XDP program, and is verified as one.
Result<> prepare_extension(Submission& submission, const Program& target) {
  ProgramDescription& program = submission.description;
  TRY(find_replaceable_function(target, program.attach_btf_id, submission.btf.get(),
                                program.functions));
  program.type = target.type();
  program.expected_attach_type = target.expected_attach_type();
  program.attach_btf_id = 0;
  return {};
}

bool is_gpl_compatible(std::string_view license) {
  constexpr std::string_view kLicenses[] = {
      "GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"};
  return std::find(std::begin(kLicenses), std::end(kLicenses), license) != std::end(kLicenses);
}

u64 nanoseconds_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * u64{1'000'000'000} + now.tv_nsec;
}

ProgramRecord record_of(const Submission& submission, const abi::ProgLoadAttr& attr) {
  const ProgramDescription& program = submission.description;
  ProgramRecord record{
      .type = attr.prog_type,
      .expected_attach_type = program.expected_attach_type,
      .flags = program.flags,
      .name = program.name,
      .tag = submission.tag,
      .gpl_compatible = is_gpl_compatible(program.license),
      .load_time_ns = nanoseconds_since_boot(),
      .btf_id = submission.btf ? submission.btf->id() : 0,
      .functions = program.functions,
      .lines = program.lines,
      .attach_btf_id = attr.attach_btf_id,
  };
  for (const auto& map : submission.maps) record.map_ids.push_back(map->id());

  return record;
}

// Fills in whether and how we can run the program. Fails for an XDP program that we cannot.
Result<> check_runnable(Verifier& verifier, const Submission& submission, bool accepted,
                        u64 capabilities, ProgramRecord& record) {
  const ProgramDescription& program = submission.description;
  const std::optional<runtime::Context> context = runtime::context_of(program.type);
  if (!context) {
    record.why_not_runnable = fmt::format("its type is {}", program_type_name(program.type));
    return {};
  }
  const bool is_xdp = *context == runtime::Context::xdp;
  if (!accepted && !is_xdp) return {};
  record.why_not_runnable = find_unimplemented(verifier, program, *context, accepted, capabilities);
  for (const auto& map : submission.maps) {
    if (!accepted || !record.why_not_runnable.empty() || map->why_unsupported().empty()) continue;
    record.why_not_runnable =
        fmt::format("xdp-broker cannot use map '{}': {}", map->name(), map->why_unsupported());
  }
  if (is_xdp && !record.why_not_runnable.empty())
    return fail(EINVAL, "{}", record.why_not_runnable);

  return {};
}

// bpf_redirect takes any ifindex, which no list of interfaces could limit.
Result<> check_redirects(const Request& request, const ProgramDescription& program) {
  if (!calls_helper(program.instructions, BPF_FUNC_redirect) ||
      request.tenants.limit_to_granted(request.call, std::nullopt)) {
    return {};
  }
  return fail(EPERM, "bpf_redirect needs a grant of every interface; use a devmap instead");
}

}  // namespace

Result<Reply> ProgramCommands::load(Request& request) const {
  const abi::ProgLoadAttr& attr = request.attr.prog_load;
  TRY(check_caller(request));
  const ClientLog log = TRY(
      ClientLog::open(request, attr.log_buf, attr.log_size, attr.log_level, attr.log_true_size));
  request.call.let_others_run();

  Verdict verdict;
  const auto refuse = [&](const Error& error) -> Error {
    return log.refuse(error, verdict).value();
  };
  const auto target = TRY(find_load_target(request).map_error(refuse));
  TRY(refuse_missing_features(attr).map_error(refuse));
  Submission submission = TRY(read_submission(request).map_error(refuse));
  if (target) TRY(prepare_extension(submission, *target).map_error(refuse));

  const u64 capabilities = TRY(request.capabilities());
  verdict = verifier.check_program(submission.description, log.wanted(), capabilities);
  ProgramRecord record = record_of(submission, attr);
  TRY(check_runnable(verifier, submission, verdict.error == 0, capabilities, record)
          .map_error(refuse));
  TRY(check_redirects(request, submission.description).map_error(refuse));
  TRY(log.deliver(verdict));

  record.job = compile_job_of(verifier, submission.description);
  record.job.source = find_source_ir(record, submission.btf.get(), store.trusted_keys());
  record.created_by_uid = TRY(request.client.credentials())->uid;
  record.verified_instructions = verdict.verified_instructions;
  record.target_program_id = target ? target->id() : 0;
  const auto program = TRY(registry.create<Program>(std::move(record), statistics));
  statistics.reset(program->id());
  request.handles.hold_for_timers(program);
  for (const auto& map : submission.maps) TRY(map->admit(program->program_kind()));
  if (store.signs() && program->is_runnable()) TRY(stored_code.store_ahead(program->record().job));
  return request.hand_out_new(program, Access::read_write);
}

}  // namespace xb::broker
