#include <linux/capability.h>

#include <algorithm>
#include <ctime>

#include "base/log.hpp"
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
  if (attr.prog_ifindex != 0 && (attr.prog_flags & abi::kProgXdpDevBoundOnly) == 0)
    return fail(EINVAL, "xdp-broker offloads no program");
  if (attr.core_relo_cnt != 0) {
    return fail(EOPNOTSUPP, "xdp-broker applies no CO-RE relocations; let the loader apply them");
  }
  if (attr.signature != 0) return fail(EOPNOTSUPP, "xdp-broker checks no kernel signatures");
  if (attr.entry_cnt != 0) return fail(EOPNOTSUPP, "xdp-broker runs one entry point of a program");
  return {};
}

// The id of the namespace that has the device to which the program is bound; 0 for none.
Result<u32> find_bound_device(Networks& networks, const Request& request) {
  const abi::ProgLoadAttr& attr = request.attr.prog_load;
  if (attr.prog_ifindex == 0) return 0;
  const auto network = TRY(networks.of_client(request.client));
  const Result<Interface> device = network->interface(attr.prog_ifindex);
  if (attr.prog_type != BPF_PROG_TYPE_XDP || !device) return fail(EINVAL);
  if (mode_for(*device, 0) != XdpMode::native) return fail(EOPNOTSUPP);
  return network->id();
}

// What a program traces or extends. At most one is set.
struct LoadTarget {
  std::shared_ptr<Program> own;  // A program of the dataplane's, for an extension.
  SharedFd in_kernel;
};

Result<LoadTarget> find_load_target(const ProgramCommands& programs, const Request& request) {
  const abi::ProgLoadAttr& attr = request.attr.prog_load;
  const bool is_extension = attr.prog_type == BPF_PROG_TYPE_EXT;
  if (is_extension && attr.expected_attach_type != 0) return fail(EINVAL);
  if (attr.attach_prog_fd == 0) {
    if (is_extension) return fail(EINVAL, "Cannot replace kernel functions");
    return LoadTarget{};
  }
  if (SharedFd foreign = programs.gateway.foreign_object(request.client, attr.attach_prog_fd))
    return LoadTarget{.in_kernel = std::move(foreign)};
  const auto target = request.object<Program>(attr.attach_prog_fd);
  if (!target) return fail(request.object<Btf>(attr.attach_prog_fd) ? abi::kENOTSUPP : EINVAL);
  if ((*target)->has_kernel_id())
    return LoadTarget{.in_kernel = TRY(programs.loader.hold(**target))};
  if (attr.prog_type == BPF_PROG_TYPE_TRACING) {
    return fail(EOPNOTSUPP, "fentry and fexit cannot trace a program that runs in xdp-broker");
  }
  if (!is_extension) return fail(EINVAL);
  return LoadTarget{.own = *target};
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

// Empty if the dataplane can run it.
std::string why_not_runnable(Verifier& verifier, const Submission& submission, bool accepted,
                             u64 capabilities) {
  const ProgramDescription& program = submission.description;
  const std::optional<runtime::Context> context = runtime::context_of(program.type);
  if (!context) return fmt::format("its type is {}", program_type_name(program.type));
  if (!accepted && *context != runtime::Context::xdp) return {};
  std::string why = find_unimplemented(verifier, program, *context, accepted, capabilities);
  for (const auto& map : submission.maps) {
    if (!accepted || !why.empty() || map->why_unsupported().empty()) continue;
    why = fmt::format("xdp-broker cannot use map '{}': {}", map->name(), map->why_unsupported());
  }
  return why;
}

// bpf_redirect takes any ifindex, which no list of interfaces could limit.
Result<> check_redirects(const Request& request, const ProgramDescription& program) {
  if (!calls_helper(program.instructions, BPF_FUNC_redirect) ||
      request.tenants.limit_to_granted(request.call, std::nullopt)) {
    return {};
  }
  return fail(EPERM, "bpf_redirect needs a grant of every interface; use a devmap instead");
}

// Makes the program where it belongs.
class Placement {
 public:
  Placement(const ProgramCommands& programs, const Request& request, const Submission& submission,
            ProgramRecord record)
      : programs_(programs),
        request_(request),
        submission_(submission),
        record_(std::move(record)) {}

  Result<std::shared_ptr<Program>> place() {
    if (submission_.description.type != BPF_PROG_TYPE_XDP) return place_other_type();
    auto program = in_dataplane();
    if (program || record_.why_not_runnable.empty() || record_.type != BPF_PROG_TYPE_XDP ||
        !programs_.gateway.takes_xdp() || !programs_.gateway.check_caller(request_.call)) {
      return program;
    }
    return fall_back();
  }

 private:
  Result<std::shared_ptr<Program>> create() {
    auto program = TRY(programs_.registry.create<Program>(record_, programs_.statistics));
    for (const auto& map : submission_.maps) TRY(map->admit(program->program_kind()));
    return program;
  }

  Result<std::shared_ptr<Program>> in_dataplane() {
    if (record_.why_not_runnable.empty()) {
      auto program = TRY(create());
      const Result<> admitted = programs_.sharing.admit(*program, TRY(request_.capabilities()));
      if (admitted) return program;
      record_.why_not_runnable = admitted.error().text();
    }
    return fail(EINVAL, "{}", record_.why_not_runnable);
  }

  Result<std::shared_ptr<Program>> in_kernel() {
    TRY(programs_.gateway.check_caller(request_.call));
    const u64 capabilities = TRY(request_.client.credentials())->capabilities();
    TRY(programs_.sharing.prepare(submission_.maps, capabilities));
    std::shared_ptr<Program> program;
    TRY(programs_.loader.load_program(submission_.description, submission_.maps, capabilities,
                                      [&](u32 id) -> Result<> {
                                        record_.id = id;
                                        program = TRY(create());
                                        return {};
                                      }));
    return program;
  }

  // It starts at once, so that its devmaps move while they are empty.
  Result<std::shared_ptr<Program>> fall_back() {
    const auto holds_sockets = [](const auto& map) { return map->type().holds_sockets(); };
    if (record_.bound_ifindex != 0 ||
        std::any_of(submission_.maps.begin(), submission_.maps.end(), holds_sockets)) {
      return fail(EINVAL, "{}; a program with an XSKMAP or a device of its own cannot fall back",
                  record_.why_not_runnable);
    }
    auto program = TRY(in_kernel());
    request_.handles.settle();
    TRY(programs_.sharing.start(program, TRY(request_.client.credentials())->capabilities()));
    log::warning("XDP program {} '{}' falls back to the kernel: {}", program->id(), program->name(),
                 record_.why_not_runnable);
    return program;
  }

  // Loaders probe with such programs, and objects bring some that nobody attaches. So one that the
  // kernel will not take from this caller still loads, and it is the attach that fails.
  Result<std::shared_ptr<Program>> place_other_type() {
    auto program = in_kernel();
    if (program || submission_.description.attach_target) return program;
    record_.id = 0;
    record_.kernel_errno = program.error().code;
    record_.why_not_in_kernel = program.error().text();
    return create();
  }

  const ProgramCommands& programs_;
  const Request& request_;
  const Submission& submission_;
  ProgramRecord record_;
};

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
  const auto [target, kernel_target] = TRY(find_load_target(*this, request).map_error(refuse));
  TRY(refuse_missing_features(attr).map_error(refuse));
  const u32 bound_network = TRY(find_bound_device(networks, request));
  Submission submission = TRY(read_submission(request).map_error(refuse));
  submission.description.attach_target = kernel_target;
  if (target) TRY(prepare_extension(submission, *target).map_error(refuse));

  const u64 capabilities = TRY(request.capabilities());
  ProgramRecord record = record_of(submission, attr);
  const auto judge = [&] {
    verdict = verifier.check_program(submission.description, log.wanted(), capabilities);
    record.why_not_runnable =
        why_not_runnable(verifier, submission, verdict.error == 0, capabilities);
  };
  const auto is_missing = [&](u32 btf_id, bool /*in_module*/) {
    return runtime::find_kfunc(verifier.kernel_symbol_name(btf_id), runtime::Context::xdp) ==
           nullptr;
  };
  judge();
  // Only then, since certificates and stored code are for a program as it was submitted.
  if (submission.description.type == BPF_PROG_TYPE_XDP && !record.why_not_runnable.empty() &&
      hide_symbols(submission.description.instructions, is_missing)) {
    judge();
  }
  if (verdict.error != 0 && submission.description.type == BPF_PROG_TYPE_XDP &&
      !record.why_not_runnable.empty()) {
    return fail(refuse(fail(EINVAL, "{}", record.why_not_runnable).value()));
  }
  TRY(check_redirects(request, submission.description).map_error(refuse));
  if (verdict.error != 0) TRY(log.deliver(verdict));

  record.job = compile_job_of(verifier, submission.description);
  record.job.source = find_source_ir(record, submission.btf.get(), store.trusted_keys());
  record.created_by_uid = TRY(request.client.credentials())->uid;
  record.bound_network = bound_network;
  record.bound_ifindex = attr.prog_ifindex;
  record.verified_instructions = verdict.verified_instructions;
  record.target_program_id = target ? target->id() : 0;
  const auto program =
      TRY(Placement(*this, request, submission, std::move(record)).place().map_error(refuse));
  TRY(log.deliver(verdict));
  statistics.reset(program->id());
  request.handles.hold_for_timers(program);
  if (store.signs() && program->is_runnable()) TRY(stored_code.store_ahead(program->record().job));
  return request.hand_out_new(program, Access::read_write);
}

}  // namespace xb::broker
