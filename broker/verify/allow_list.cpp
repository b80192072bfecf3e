#include "broker/verify/allow_list.hpp"

#include <bpf/bpf.h>

#include <bitset>
#include <map>
#include <set>

#include "base/files.hpp"
#include "base/procfs.hpp"
#include "broker/common/btf_types.hpp"
#include "broker/verify/instructions.hpp"

namespace xb::broker {
namespace {

// What each instruction needs that we lack, by position. The texts start as the kernel's own do,
// which is what the feature probes of libbpf and cilium/ebpf look for.
using Gaps = std::map<u32, std::string>;

constexpr u32 kHighestPlausibleHelper = 1000;

// Names the functions of kernel modules, reading each module's types once.
class ModuleSymbols {
 public:
  explicit ModuleSymbols(const std::vector<SharedFd>& btfs) : btfs_(btfs) {}

  std::string_view name_called_by(const bpf_insn& call) {
    auto found = types_.find(call.off);
    if (found == types_.end()) found = types_.emplace(call.off, read(*btfs_.at(call.off))).first;
    const btf* types = found->second.get();
    return types != nullptr ? btf_name_of(types, ::btf__type_by_id(types, call.imm)) : "";
  }

 private:
  using Types = std::unique_ptr<btf, void (*)(btf*)>;

  static Types read(const Fd& object) {
    char name[64] = {};
    bpf_btf_info info{.name = reinterpret_cast<u64>(name), .name_len = sizeof name};
    u32 size = sizeof info;
    // The fd is the client's, and may be of anything.
    const bool is_module = link_target(path_of_fd(object.get())) == "anon_inode:btf" &&
                           ::bpf_obj_get_info_by_fd(object.get(), &info, &size) == 0;
    return {is_module ? ::btf__load_module_btf(name, kernel_types()) : nullptr, ::btf__free};
  }

  const std::vector<SharedFd>& btfs_;
  std::map<int, Types> types_;
};

void add_unknown_calls(Verifier& verifier, const ProgramDescription& program,
                       runtime::Context context, Gaps& gaps) {
  const std::span<const bpf_insn> instructions = program.instructions;
  ModuleSymbols modules(program.module_btfs);
  for (u32 at = 0; at < instructions.size(); ++at) {
    const bpf_insn& instruction = instructions[at];
    const auto id = static_cast<u32>(instruction.imm);
    if (is_call(instruction, kHelperCall)) {
      // The verifier itself refuses to reach an id that is no helper, such as libbpf's poison.
      const std::string_view name = runtime::helper_name(id);
      if (runtime::find_helper(id, context) != nullptr || id > kHighestPlausibleHelper) continue;
      gaps[at] = fmt::format("unknown func {}#{}", name.empty() ? "unknown" : name, id);
    } else if (is_call(instruction, BPF_PSEUDO_KFUNC_CALL) && instruction.off > 0 && id != 0) {
      gaps[at] = fmt::format("unknown kernel function {}", modules.name_called_by(instruction));
    } else if (is_call(instruction, BPF_PSEUDO_KFUNC_CALL) && id != 0) {
      const std::string name = verifier.kernel_symbol_name(id);
      if (runtime::find_kfunc(name, context) == nullptr)
        gaps[at] = "unknown kernel function " + name;
    }
  }
}

void add_kernel_symbols(Verifier& verifier, std::span<const bpf_insn> instructions,
                        runtime::Context context, Gaps& gaps) {
  for (const u32 at : wide_loads(instructions)) {
    if (instructions[at].src_reg != BPF_PSEUDO_BTF_ID) continue;
    const std::string name = verifier.kernel_symbol_name(instructions[at].imm);
    // Programs take a kfunc's address to learn whether it exists.
    if (runtime::find_kfunc(name, context) == nullptr) gaps[at] = "unknown kernel symbol " + name;
  }
}

// Instructions that are newer than RFC 9669 and than our compiler.
void add_unknown_instructions(std::span<const bpf_insn> instructions, Gaps& gaps) {
  for (u32 at = 0; at < instructions.size(); at += is_wide_load(instructions[at]) ? 2 : 1) {
    const bpf_insn& instruction = instructions[at];
    if (instruction.code == (BPF_JMP | BPF_JA | BPF_X)) gaps[at] = "unknown instruction gotox";
    if (instruction.code == (BPF_JMP | BPF_CALL | BPF_X)) gaps[at] = "unknown instruction callx";
    if (instruction.dst_reg > BPF_REG_10 || instruction.src_reg > BPF_REG_10) {
      gaps[at] = "unknown register r11, for arguments on the stack";
    }
  }
}

// A privileged program may read the kernel's struct bpf_map through a map pointer. This finds such
// reads where compilers put them, close behind the pointer's load.
void add_map_structure_reads(std::span<const bpf_insn> instructions, Gaps& gaps) {
  std::bitset<16> holds_map;
  for (u32 at = 0; at < instructions.size(); ++at) {
    const bpf_insn& instruction = instructions[at];
    const u8 kind = BPF_CLASS(instruction.code);
    if (kind == BPF_LDX && holds_map[instruction.src_reg]) {
      gaps[at] = "unknown kernel structure bpf_map";
    }
    if (is_wide_load(instruction)) {
      holds_map[instruction.dst_reg] = instruction.src_reg == BPF_PSEUDO_MAP_IDX;
      ++at;
    } else if (instruction.code == (BPF_ALU64 | BPF_MOV | BPF_X)) {
      holds_map[instruction.dst_reg] = holds_map[instruction.src_reg];
    } else if (kind == BPF_LDX || kind == BPF_ALU || kind == BPF_ALU64) {
      holds_map[instruction.dst_reg] = false;
    } else if (instruction.code == (BPF_JMP | BPF_CALL) || kind == BPF_LD) {
      holds_map &= ~0b111111UL;  // r0 to r5.
    } else if (instruction.code == (BPF_JMP | BPF_EXIT) || instruction.code == (BPF_JMP | BPF_JA) ||
               instruction.code == (BPF_JMP32 | BPF_JA)) {
      holds_map.reset();
    }
  }
}

// Whether the code goes on to compare this register with 0, and does nothing else with it.
bool is_tested_next(std::span<const bpf_insn> code, u8 number) {
  constexpr size_t kFarthest = 32;
  for (const bpf_insn& instruction : code.first(std::min(code.size(), kFarthest))) {
    const bool is_jump =
        BPF_CLASS(instruction.code) == BPF_JMP || BPF_CLASS(instruction.code) == BPF_JMP32;
    if (!is_jump && instruction.dst_reg != number && (number == 0 || instruction.src_reg != number))
      continue;
    return (instruction.code == (BPF_JMP | BPF_JEQ | BPF_K) ||
            instruction.code == (BPF_JMP | BPF_JNE | BPF_K)) &&
           instruction.dst_reg == number && instruction.imm == 0;
  }
  return false;
}

}  // namespace

bool hide_symbols(std::span<bpf_insn> instructions, const IsMissing& is_missing) {
  bool has_hidden = false;
  for (const u32 at : wide_loads(instructions)) {
    bpf_insn& load = instructions[at];
    i32& module = instructions[at + 1].imm;
    if (load.src_reg == BPF_PSEUDO_BTF_ID &&
        is_tested_next(instructions.subspan(at + 2), load.dst_reg) &&
        is_missing(load.imm, module != 0)) {
      load.src_reg = 0;
      load.imm = module = 0;
      has_hidden = true;
    }
  }
  return has_hidden;
}

protocol::CompileJob compile_job_of(Verifier& verifier, const ProgramDescription& program) {
  const auto context = runtime::context_of(program.type).value_or(runtime::Context::xdp);
  protocol::CompileJob job{program.name, context, program.instructions};
  for (const MapDescription& map : program.maps) {
    protocol::CompiledMap& compiled = job.maps.emplace_back(protocol::CompiledMap{map.shape});
    if (map.inner) compiled.inner = map.inner->shape;
    if (map.constant_contents) compiled.constant_contents = *map.constant_contents;
  }
  std::set<u32> symbols;
  for (const bpf_insn& instruction : program.instructions) {
    if (names_kernel_symbol(instruction)) symbols.insert(instruction.imm);
  }
  for (const u32 btf_id : symbols) {
    std::string name = verifier.kernel_symbol_name(btf_id);
    if (runtime::find_kfunc(name, context) != nullptr)
      job.kfuncs.push_back({btf_id, std::move(name)});
  }
  return job;
}

std::string find_unimplemented(Verifier& verifier, const ProgramDescription& program,
                               runtime::Context context, bool accepted, u64 capabilities) {
  Gaps gaps;
  add_unknown_calls(verifier, program, context, gaps);
  add_kernel_symbols(verifier, program.instructions, context, gaps);
  if (accepted) {
    add_unknown_instructions(program.instructions, gaps);
    add_map_structure_reads(program.instructions, gaps);
  }
  if (gaps.empty()) return {};

  std::vector<u32> sites;
  for (const auto& [site, what] : gaps) sites.push_back(site);
  const auto reached = verifier.first_reached(program, sites, capabilities);
  // An accepted program that cannot be shown to avoid them all counts as reaching the first.
  if (reached ? !reached->has_value() : !accepted) return {};
  return gaps.at(reached ? **reached : sites.front()) + ": xdp-broker does not implement it";
}

}  // namespace xb::broker
