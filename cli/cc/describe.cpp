#include "cli/cc/describe.hpp"

#include <bpf/btf.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace xb::cli {
namespace {

using broker::Manifest;
using Kind = Manifest::Reference::Kind;
using Section = ObjectFile::Section;
using Symbol = ObjectFile::Symbol;

bool has_type(const Symbol& symbol, int type) { return GELF_ST_TYPE(symbol.entry.st_info) == type; }

// By the offset that each applies to.
std::map<u64, const Symbol*> relocations_in(const ObjectFile& object, size_t section) {
  std::map<u64, const Symbol*> found;
  for (const Section& table : object.sections()) {
    if (table.header.sh_type != SHT_REL || table.header.sh_info != section) continue;
    std::vector<Elf64_Rel> entries(table.contents.size() / sizeof(Elf64_Rel));
    std::memcpy(entries.data(), table.contents.data(), entries.size() * sizeof(Elf64_Rel));
    for (const Elf64_Rel& entry : entries) {
      found[entry.r_offset] = &object.symbols().at(ELF64_R_SYM(entry.r_info));
    }
  }
  return found;
}

Result<Manifest::Reference> function_at(const ObjectFile& object, size_t section, u64 offset) {
  for (const Symbol& symbol : object.symbols()) {
    const GElf_Sym& entry = symbol.entry;
    if (has_type(symbol, STT_FUNC) && entry.st_shndx == section && entry.st_value == offset) {
      return Manifest::Reference{.kind = Kind::function, .name = symbol.name};
    }
  }
  return fail(ENOEXEC, "it calls into the middle of a function");
}

// A call counts instructions from the one after its base; a load counts bytes.
u64 call_target(u64 base, const bpf_insn& call) {
  return base + (call.imm + 1) * i64{sizeof(call)};
}

Result<Manifest::Reference> resolve(const ObjectFile& object, const bpf_insn& instruction,
                                    const Symbol& symbol) {
  const Section* section = object.section_of(symbol);
  if (section == nullptr) return Manifest::Reference{.kind = Kind::external, .name = symbol.name};
  const GElf_Sym& entry = symbol.entry;
  if (instruction.code == (BPF_JMP | BPF_CALL)) {
    return function_at(object, entry.st_shndx, call_target(entry.st_value, instruction));
  }
  const u32 offset = entry.st_value + instruction.imm;
  if ((section->header.sh_flags & SHF_EXECINSTR) != 0) {
    return function_at(object, entry.st_shndx, offset);
  }
  const bool holds_maps = section->name == ".maps" || section->name.starts_with("maps");
  return Manifest::Reference{
      .kind = holds_maps ? Kind::map : Kind::data, .name = section->name, .offset = offset};
}

Result<Manifest::Function> describe_function(const ObjectFile& object, const Symbol& symbol) {
  const GElf_Sym& entry = symbol.entry;
  const ByteView code = object.section_of(symbol)->contents;
  if (entry.st_value + entry.st_size > code.size()) return fail(ENOEXEC, "it is truncated");
  Manifest::Function function{symbol.name, std::vector<bpf_insn>(entry.st_size / sizeof(bpf_insn))};
  const ByteSpan instructions = writable_contents_of(function.instructions);
  std::copy_n(code.begin() + entry.st_value, instructions.size(), instructions.begin());

  const auto relocations = relocations_in(object, entry.st_shndx);
  for (u32 at = 0; at < function.instructions.size(); ++at) {
    const bpf_insn& instruction = function.instructions[at];
    const u64 offset = entry.st_value + at * sizeof(bpf_insn);
    if (const auto relocation = relocations.find(offset); relocation != relocations.end()) {
      function.references.push_back(TRY(resolve(object, instruction, *relocation->second)));
    } else if (instruction.code == (BPF_JMP | BPF_CALL) && instruction.src_reg == BPF_PSEUDO_CALL) {
      function.references.push_back(
          TRY(function_at(object, entry.st_shndx, call_target(offset, instruction))));
    } else {
      continue;
    }
    function.references.back().instruction = at;
  }
  return function;
}

bool is_volatile(const ::btf& types, const std::string& variable) {
  const i32 id = ::btf__find_by_name_kind(&types, variable.c_str(), BTF_KIND_VAR);
  const btf_type* type = id > 0 ? ::btf__type_by_id(&types, id) : nullptr;
  while (type != nullptr && !btf_is_volatile(type)) {
    const bool wraps = btf_is_var(type) || btf_is_mod(type) || btf_is_typedef(type);
    if (!wraps && !btf_is_array(type)) return false;
    type = ::btf__type_by_id(&types, wraps ? type->type : btf_array(type)->type);
  }
  return type != nullptr;
}

Manifest::Constants describe_constants(const ObjectFile& object, const Section& section,
                                       const ::btf& types) {
  const size_t size = section.contents.size();
  Manifest::Constants constants{
      section.name, {section.contents.begin(), section.contents.end()}, Bytes(size)};
  for (const Symbol& symbol : object.symbols()) {
    const GElf_Sym& entry = symbol.entry;
    if (object.section_of(symbol) == &section && entry.st_value + entry.st_size <= size &&
        is_volatile(types, symbol.name)) {
      std::fill_n(constants.settable.begin() + entry.st_value, entry.st_size, 1);
    }
  }
  return constants;
}

}  // namespace

Result<Manifest> describe_object(const ObjectFile& object, const ::btf& types) {
  Manifest manifest;
  for (const Symbol& symbol : object.symbols()) {
    const Section* section = object.section_of(symbol);
    if (section == nullptr) continue;
    if (has_type(symbol, STT_FUNC)) {
      manifest.functions.push_back(TRY(describe_function(object, symbol)));
    } else if (has_type(symbol, STT_OBJECT)) {
      manifest.variables.push_back(
          {symbol.name, section->name, static_cast<u32>(symbol.entry.st_value)});
    }
  }
  for (const Section& section : object.sections()) {
    if (section.name.starts_with(".rodata")) {
      manifest.constants.push_back(describe_constants(object, section, types));
    }
  }
  return manifest;
}

}  // namespace xb::cli
