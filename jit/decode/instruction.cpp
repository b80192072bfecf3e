#include "jit/decode/instruction.hpp"

namespace xb::jit {
namespace {

class Decoder {
 public:
  Decoder(std::span<const bpf_insn> code, u32 index)
      : code_(code), index_(index), raw_(code[index]) {
    decoded_.operation = BPF_OP(raw_.code);
    decoded_.dst = raw_.dst_reg;
    decoded_.src = raw_.src_reg;
    decoded_.has_source = BPF_SRC(raw_.code) == BPF_X;
    decoded_.offset = raw_.off;
    decoded_.immediate = raw_.imm;
  }

  Result<Instruction> decode() {
    if (raw_.dst_reg >= kRegisterCount || raw_.src_reg >= kRegisterCount) {
      return unsupported("an argument on the stack");
    }
    decoded_.kind = TRY(decode_class());
    return decoded_;
  }

 private:
  Result<Kind> decode_class() {
    switch (BPF_CLASS(raw_.code)) {
      case BPF_ALU:
        return arithmetic(4);
      case BPF_ALU64:
        return arithmetic(8);
      case BPF_JMP32:
        return control(4);
      case BPF_JMP:
        return control(8);
      case BPF_LD:
        return BPF_MODE(raw_.code) == BPF_IMM ? wide_load() : packet_load();
      case BPF_LDX:
        return load();
      default:
        return store();
    }
  }

  Result<Kind> arithmetic(u8 size) {
    const u8 operation = decoded_.operation;
    decoded_.size = size;
    if (operation > BPF_END) return unknown();
    if (operation == BPF_END) {
      if (raw_.imm != 16 && raw_.imm != 32 && raw_.imm != 64) return unknown();
      decoded_.swaps = size == 8 || BPF_SRC(raw_.code) == BPF_TO_BE;
      decoded_.size = raw_.imm / 8;
      return Kind::byte_order;
    }
    if (raw_.off == 0) return Kind::arithmetic;
    if ((operation == BPF_DIV || operation == BPF_MOD) && raw_.off == 1) {
      decoded_.is_signed = true;
    } else if (operation == BPF_MOV && (raw_.off == 8 || raw_.off == 16 || raw_.off == 32)) {
      decoded_.extends_from = raw_.off / 8;
    } else {
      return unknown();
    }
    return Kind::arithmetic;
  }

  Result<Kind> control(u8 size) {
    decoded_.size = size;
    switch (decoded_.operation) {
      case BPF_JA:
        if (decoded_.has_source) return unsupported("an indirect jump");
        return aimed(Kind::jump, size == 4 ? raw_.imm : raw_.off);
      case BPF_CALL:
        return call();
      case BPF_EXIT:
        return Kind::exit;
      case abi::kJumpConditionalPseudo:
        if (raw_.src_reg != 0) return unknown();
        return Kind::may_goto;
      default:
        if (decoded_.operation > BPF_JSLE) return unknown();
        return aimed(Kind::branch, raw_.off);
    }
  }

  Result<Kind> call() {
    if (decoded_.has_source) return unsupported("an indirect call");
    if (raw_.src_reg == 0) return Kind::call_helper;
    if (raw_.src_reg == BPF_PSEUDO_CALL) return aimed(Kind::call_function, raw_.imm);
    if (raw_.src_reg == BPF_PSEUDO_KFUNC_CALL) return Kind::call_kfunc;
    return unknown();
  }

  Result<Kind> wide_load() {
    if (BPF_SIZE(raw_.code) != BPF_DW) return unknown();
    if (index_ + 1 == code_.size()) return fail(EINVAL, "instruction {} is cut short", index_);
    const u64 upper = static_cast<u32>(code_[index_ + 1].imm);
    decoded_.target = raw_.imm;
    switch (raw_.src_reg) {
      case 0:
        decoded_.immediate = static_cast<i64>(upper << 32 | static_cast<u32>(raw_.imm));
        return Kind::load_constant;
      case BPF_PSEUDO_MAP_IDX:
        return Kind::load_map;
      case BPF_PSEUDO_MAP_IDX_VALUE:
        decoded_.immediate = static_cast<i64>(upper);
        return Kind::load_map_value;
      case BPF_PSEUDO_FUNC:
        return aimed(Kind::load_function, raw_.imm);
      case BPF_PSEUDO_BTF_ID:
        return Kind::load_symbol;
      default:
        return Kind::trap;
    }
  }

  Result<Kind> packet_load() {
    const u8 mode = BPF_MODE(raw_.code);
    if (mode != BPF_ABS && mode != BPF_IND) return unknown();
    decoded_.size = access_size();
    decoded_.has_source = mode == BPF_IND;
    return Kind::load_packet;
  }

  Result<Kind> load() {
    decoded_.size = access_size();
    if (BPF_MODE(raw_.code) == abi::kModeMemSx) {
      decoded_.extends_from = decoded_.size;
    } else if (BPF_MODE(raw_.code) != BPF_MEM) {
      return unknown();
    }
    return Kind::load;
  }

  Result<Kind> store() {
    decoded_.size = access_size();
    decoded_.has_source = BPF_CLASS(raw_.code) == BPF_STX;
    if (BPF_MODE(raw_.code) == BPF_MEM) return Kind::store;
    if (BPF_MODE(raw_.code) != BPF_ATOMIC || !decoded_.has_source) return unknown();
    if (raw_.imm == abi::kAtomicLoadAcquire || raw_.imm == abi::kAtomicStoreRelease) {
      decoded_.ordered = true;
      return raw_.imm == abi::kAtomicLoadAcquire ? Kind::load : Kind::store;
    }
    const i32 operation = raw_.imm & ~BPF_FETCH;
    const bool known = raw_.imm == BPF_XCHG || raw_.imm == BPF_CMPXCHG || operation == BPF_ADD ||
                       operation == BPF_AND || operation == BPF_OR || operation == BPF_XOR;
    if (!known) return unknown();
    return Kind::atomic;
  }

  [[nodiscard]] u8 access_size() const {
    constexpr u8 kSizes[] = {4, 2, 1, 8};  // BPF_W, BPF_H, BPF_B, BPF_DW
    return kSizes[BPF_SIZE(raw_.code) >> 3];
  }

  Result<Kind> aimed(Kind kind, i64 distance) {
    const i64 target = i64{index_} + 1 + distance;
    if (target < 0 || target >= static_cast<i64>(code_.size())) {
      return fail(EINVAL, "instruction {} leads outside the program", index_);
    }
    decoded_.target = target;
    return kind;
  }

  [[nodiscard]] Failure unknown() const { return unsupported("its encoding"); }
  [[nodiscard]] Failure unsupported(const char* what) const {
    return fail(EOPNOTSUPP, "instruction {} (opcode {:#04x}): {} is not supported", index_,
                raw_.code, what);
  }

  std::span<const bpf_insn> code_;
  u32 index_;
  bpf_insn raw_;
  Instruction decoded_;
};

}  // namespace

Result<Instruction> decode_instruction(std::span<const bpf_insn> code, u32 index) {
  return Decoder(code, index).decode();
}

}  // namespace xb::jit
