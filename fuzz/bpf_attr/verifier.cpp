// Takes the place of broker/verify/kernel_verifier.cpp, so that the host's kernel is not fuzzed
// too. What follows verification trusts it, so this accepts only what is plainly valid.

#include <mutex>

#include "broker/store/certificates.hpp"
#include "broker/verify/instructions.hpp"
#include "broker/verify/kernel_verifier.hpp"
#include "fuzz/bpf_attr/script.hpp"

namespace xb::broker {
namespace {

bool is_plain(const bpf_insn& instruction, u8 code, u8 destination) {
  return instruction.code == code && instruction.dst_reg == destination && instruction.off == 0;
}

// Any number of `r1 = map`, then `r0 = constant; exit`.
bool is_trivial(std::span<const bpf_insn> code) {
  while (code.size() > 2 && is_plain(code[0], BPF_LD | BPF_IMM | BPF_DW, BPF_REG_1) &&
         code[0].src_reg == BPF_PSEUDO_MAP_IDX) {
    code = code.subspan(2);
  }
  return code.size() == 2 && is_plain(code[0], BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0) &&
         is_plain(code[1], BPF_JMP | BPF_EXIT, BPF_REG_0) && code[0].src_reg == 0 &&
         code[1].src_reg == 0 && code[1].imm == 0;
}

bool has_plain_debug_info(const ProgramDescription& program) {
  const auto& functions = program.functions;
  return program.lines.empty() &&
         (functions.empty() || (functions.size() == 1 && functions[0].insn_off == 0 &&
                                functions[0].type_id == fuzz::kFunctionTypeId));
}

Verdict verdict_of(bool accepted) {
  return accepted ? Verdict{} : Verdict::refusal({EINVAL, "the stand-in verifier refuses this"});
}

class StandInVerifier final : public Verifier {
 public:
  // The client's own comes first.
  Verdict check_btf(ByteView blob, const LogRequest& /*log*/, u64 /*capabilities*/) override {
    std::call_once(has_btf_, [&] { btf_.assign(blob.begin(), blob.end()); });
    return verdict_of(std::equal(blob.begin(), blob.end(), btf_.begin(), btf_.end()));
  }

  Verdict check_program(const ProgramDescription& program, const LogRequest& /*log*/,
                        u64 /*capabilities*/) override {
    return verdict_of(is_trivial(program.instructions) && has_plain_debug_info(program));
  }

  Result<std::optional<u32>> first_reached(const ProgramDescription& /*program*/,
                                           std::span<const u32> sites,
                                           u64 /*capabilities*/) override {
    return sites.front();
  }

  std::string kernel_symbol_name(u32 /*btf_id*/) override { return {}; }

  Result<> check_map(const MapDescription& /*map*/, u64 /*capabilities*/) override { return {}; }

 private:
  std::once_flag has_btf_;
  Bytes btf_;
};

}  // namespace

// So no call of the client's is left to the kernel either.
Result<> probe_kernel_verifier() { return fail(ENOSYS, "the fuzzer spares the kernel"); }

std::unique_ptr<Verifier> make_kernel_verifier() { return std::make_unique<StandInVerifier>(); }

std::unique_ptr<Verifier> choose_verifier(const Store& /*store*/) { return make_kernel_verifier(); }

}  // namespace xb::broker
