#include "broker/verify/kernel_verifier.hpp"

#include <bpf/btf.h>

#include <cstring>

#include "base/shared_memory.hpp"
#include "broker/client/credentials.hpp"
#include "broker/common/btf_types.hpp"
#include "broker/verify/instructions.hpp"
#include "broker/verify/twins.hpp"

namespace xb::broker {
namespace {

// Helper ids that no kernel has. The verifier names such a call when it gets there, and only then.
constexpr i32 kFirstMarker = 2'100'000'000;
constexpr std::string_view kMarkerMessage = "invalid func unknown#";
// Before Linux 6.4 a log that does not fit loses its end.
constexpr LogRequest kWholeLog{.level = 1, .size = 256 * 1024 * 1024};

// Where a load command keeps its log in bpf_attr.
struct LogFields {
  u64& address;
  u32& size;
  u32& level;
  const u32& true_size;
};

// `loaded` gets the fd, if the kernel accepts.
Verdict load_with_log(int command, abi::Attr& attr, const LogFields& fields, const LogRequest& log,
                      u64 capabilities, Fd& loaded) {
  Mapping buffer;
  if (log.size != 0) {
    auto mapped = Mapping::anonymous(log.size, PROT_READ | PROT_WRITE, MAP_NORESERVE);
    if (!mapped) return Verdict::refusal(mapped.error());
    buffer = std::move(*mapped);
  }
  fields.address = reinterpret_cast<u64>(buffer.data());
  fields.size = log.size;
  fields.level = log.level;

  Verdict verdict;
  {
    const Impersonation client(capabilities);
    loaded = Fd(static_cast<int>(kernel_bpf(command, attr)));
    verdict.error = loaded ? 0 : errno;
  }
  if (log.size != 0) verdict.log.assign(buffer.as<char>(), ::strnlen(buffer.as<char>(), log.size));
  verdict.log_true_size = fields.true_size;
  return verdict;
}

u32 verified_instructions(const Fd& program) {
  bpf_prog_info info{};
  abi::Attr attr{};
  attr.classic.info.bpf_fd = program.get();
  attr.classic.info.info_len = sizeof(info);
  attr.classic.info.info = reinterpret_cast<u64>(&info);
  kernel_bpf(BPF_OBJ_GET_INFO_BY_FD, attr);
  return info.verified_insns;
}

Verdict load_program(const ProgramDescription& program, std::span<const u32> map_fds, u32 btf_fd,
                     const LogRequest& log, u64 capabilities, Fd& loaded) {
  std::vector<int> modules;
  modules.reserve(program.module_btfs.size());
  for (const SharedFd& btf : program.module_btfs) modules.push_back(btf ? btf->get() : -1);
  std::vector<bpf_insn> instructions = program.instructions;
  name_maps_by_number(instructions, map_fds);

  abi::Attr attr{};
  abi::ProgLoadAttr& load = attr.prog_load;
  load.prog_type = program.type;
  load.expected_attach_type = program.expected_attach_type;
  load.attach_btf_id = program.attach_btf_id;
  if (program.attach_target) load.attach_prog_fd = program.attach_target->get();
  if (!modules.empty()) load.fd_array = reinterpret_cast<u64>(modules.data());
  load.prog_flags = program.flags;
  load.kern_version = program.kernel_version;
  program.name.copy(load.prog_name, sizeof(load.prog_name) - 1);
  load.license = reinterpret_cast<u64>(program.license.c_str());
  load.insns = reinterpret_cast<u64>(instructions.data());
  load.insn_cnt = instructions.size();
  if (program.btf) {
    load.prog_btf_fd = btf_fd;
    load.func_info = reinterpret_cast<u64>(program.functions.data());
    load.func_info_cnt = program.functions.size();
    load.func_info_rec_size = sizeof(bpf_func_info);
    load.line_info = reinterpret_cast<u64>(program.lines.data());
    load.line_info_cnt = program.lines.size();
    load.line_info_rec_size = sizeof(bpf_line_info);
  }

  return load_with_log(BPF_PROG_LOAD, attr,
                       {load.log_buf, load.log_size, load.log_level, load.log_true_size}, log,
                       capabilities, loaded);
}

Result<Verdict> load_with_twins(const ProgramDescription& program, Twins& twins,
                                const LogRequest& log, u64 capabilities) {
  std::vector<u32> map_fds;
  map_fds.reserve(program.maps.size());
  for (const MapDescription& map : program.maps) map_fds.push_back(TRY(twins.map(map)));
  const u32 btf_fd = program.btf ? TRY(twins.btf(program.btf)) : 0;
  Fd loaded;
  Verdict verdict = load_program(program, map_fds, btf_fd, log, capabilities, loaded);
  if (loaded) verdict.verified_instructions = verified_instructions(loaded);
  return verdict;
}

class KernelVerifier final : public Verifier {
 public:
  Verdict check_btf(ByteView blob, const LogRequest& log, u64 capabilities) override {
    abi::Attr attr{};
    abi::BtfLoadAttr& load = attr.btf_load;
    load.btf = reinterpret_cast<u64>(blob.data());
    load.btf_size = blob.size();
    Fd loaded;
    return load_with_log(
        BPF_BTF_LOAD, attr,
        {load.btf_log_buf, load.btf_log_size, load.btf_log_level, load.btf_log_true_size}, log,
        capabilities, loaded);
  }

  Verdict check_program(const ProgramDescription& program, const LogRequest& log,
                        u64 capabilities) override {
    Twins small(Twins::Size::small);
    Result<Verdict> verdict = load_with_twins(program, small, log, capabilities);
    if (verdict && verdict->error != 0 && small.may_have_changed_verdict()) {
      Twins exact(Twins::Size::exact_arrays);
      verdict = load_with_twins(program, exact, log, capabilities);
    }
    return verdict ? std::move(*verdict) : Verdict::refusal(verdict.error());
  }

  // The verdict that a client gets never comes from this load, which can only be stricter.
  Result<std::optional<u32>> first_reached(const ProgramDescription& program,
                                           std::span<const u32> sites, u64 capabilities) override {
    ProgramDescription marked = program;
    for (const u32 site : sites) {
      const bpf_insn marker{.code = BPF_JMP | BPF_CALL,
                            .imm = kFirstMarker + static_cast<i32>(site)};
      if (is_wide_load(marked.instructions[site])) marked.instructions[site + 1] = marker;
      marked.instructions[site] = marker;
    }
    const Verdict verdict = check_program(marked, kWholeLog, capabilities);
    if (verdict.error == 0) return std::nullopt;
    if (const size_t found = verdict.log.rfind(kMarkerMessage); found != std::string::npos) {
      const long site = std::atol(&verdict.log[found + kMarkerMessage.size()]) - kFirstMarker;
      if (std::find(sites.begin(), sites.end(), site) != sites.end()) return site;
    }
    return fail(verdict.error);
  }

  std::string kernel_symbol_name(u32 btf_id) override {
    const btf* types = kernel_types();
    if (types == nullptr) return "";
    return std::string(btf_name_of(types, ::btf__type_by_id(types, btf_id)));
  }

  Result<> check_map(const MapDescription& map, u64 capabilities) override {
    Twins twins(Twins::Size::exact);
    if (map.btf) TRY(twins.btf(map.btf));
    const Impersonation client(capabilities);
    TRY(twins.map(map));
    return {};
  }
};

}  // namespace

Result<Fd> load_into_kernel(const ProgramDescription& program, std::span<const u32> map_fds,
                            u32 btf_fd, u64 capabilities) {
  Fd loaded;
  const int error = load_program(program, map_fds, btf_fd, {}, capabilities, loaded).error;
  if (error == 0) return loaded;
  errno = error;
  return fail_errno("the kernel refuses it with the caller's own capabilities");
}

Result<> probe_kernel_verifier() {
  const ProgramDescription trivial{
      .type = BPF_PROG_TYPE_SOCKET_FILTER,
      .instructions = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  const int error = KernelVerifier().check_program(trivial, {}, ~u64{0}).error;
  if (error != ENOSYS && error != EPERM && error != EACCES) return {};
  return fail(error, "bpf() is {} on this host", error == ENOSYS ? "missing" : "forbidden");
}

std::unique_ptr<Verifier> make_kernel_verifier() { return std::make_unique<KernelVerifier>(); }

}  // namespace xb::broker
