#include "broker/source_ir/source_ir.hpp"

#include <bpf/btf.h>

#include "base/log.hpp"
#include "broker/common/btf_types.hpp"
#include "broker/source_ir/binding.hpp"

namespace xb::broker {
namespace {

std::optional<std::string_view> find_source_ir_tag(const ::btf* types, u32 function) {
  for (u32 id = 1; id < ::btf__type_cnt(types); ++id) {
    const btf_type* type = ::btf__type_by_id(types, id);
    if (!btf_is_decl_tag(type) || type->type != function) continue;
    const std::string_view text = btf_name_of(types, type);
    if (text.starts_with(kSourceIrTagPrefix)) return text;
  }
  return std::nullopt;
}

Result<protocol::SourceIr> open_and_bind(std::string_view tag, const std::string& entry,
                                         const protocol::CompileJob& job,
                                         std::span<const PublicKey> trusted) {
  if (trusted.empty()) return fail(EPERM, "no key is trusted; see serve --trust");
  return bind_source_ir(TRY(open_manifest(tag, trusted)), entry, job);
}

}  // namespace

std::optional<protocol::SourceIr> find_source_ir(const ProgramRecord& program, const Btf* btf,
                                                 std::span<const PublicKey> trusted) {
  const ::btf* types = btf != nullptr ? btf->types() : nullptr;
  if (types == nullptr || program.functions.empty() || !program.why_not_runnable.empty()) {
    return std::nullopt;
  }
  const u32 function = program.functions.front().type_id;
  const std::optional<std::string_view> tag = find_source_ir_tag(types, function);
  if (!tag) return std::nullopt;
  const std::string entry(btf_name_of(types, ::btf__type_by_id(types, function)));
  Result<protocol::SourceIr> source = open_and_bind(*tag, entry, program.job, trusted);
  if (source) return std::move(*source);
  log_bytecode_fallback(program.name, source.error().text());
  return std::nullopt;
}

void log_bytecode_fallback(const std::string& program_name, std::string_view why) {
  log::info("program '{}' is compiled from bytecode, not from its source IR: {}", program_name,
            why);
}

}  // namespace xb::broker
