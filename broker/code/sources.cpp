#include "broker/code/sources.hpp"

#include "broker/source_ir/source_ir.hpp"
#include "broker/store/stored_code.hpp"

namespace xb::broker {

Result<NativeCode> SourceIrFirst::code_for(CodeOrder order) {
  if (order.job.source) {
    // Clang has optimised across the functions that extensions replace.
    Result<NativeCode> code = order.job.replaced_functions.empty()
                                  ? next_.code_for(order)
                                  : fail(EOPNOTSUPP, "an extension replaces a part of it");
    if (code) return NativeCode{std::move(code->object), true};
    log_bytecode_fallback(order.job.name, code.error().text());
    order.job.source.reset();
  }
  return next_.code_for(std::move(order));
}

Result<NativeCode> StoreFirst::code_for(CodeOrder order) {
  const protocol::CompileJob& job = order.job;
  if (store_.signs()) {
    NativeCode code = TRY(next_.code_for(order));
    TRY(store_code(store_, job, Tuning::this_cpu, code.object));
    const NativeCode portable = TRY(next_.code_for({.job = job, .tuning = Tuning::any_cpu}));
    TRY(store_code(store_, job, Tuning::any_cpu, portable.object));
    return code;
  }
  if (!store_.is_readable()) return next_.code_for(std::move(order));

  Result<Bytes> stored = find_stored_code(store_, job, instruction_set_flags());
  if (stored) return NativeCode{std::move(*stored)};
  Result<NativeCode> compiled = next_.code_for(order);
  if (compiled) return compiled;
  return fail(compiled.error().code, "cannot compile program '{}' ({}), and {}", job.name,
              compiled.error().text(), stored.error().text());
}

Result<> StoreFirst::store_ahead(protocol::CompileJob job) {
  // A host that reads the store may or may not trust the source IR, and may always fall back.
  if (job.source) (void)code_for({job});
  job.source.reset();
  TRY(code_for({std::move(job)}));
  return {};
}

Result<NativeCode> WithinQuota::code_for(CodeOrder order) {
  Result<NativeCode> code;
  TRY(tenants_.compile_within_quota(order.tenant, [&] { code = next_.code_for(order); }));
  return code;
}

}  // namespace xb::broker
