#include "broker/publish/code_source.hpp"

#include "base/shared_memory.hpp"
#include "broker/store/stored_code.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {

Result<SharedFd> CodeSource::object_for(const Object& program, const protocol::CompileJob& job) {
  return share(TRY(create_sealed_file("xdp-broker-object", TRY(find_or_compile(program, job)))));
}

Result<Bytes> CodeSource::find_or_compile(const Object& program, const protocol::CompileJob& job) {
  const Store& store = *broker_.store;
  if (store.signs()) {
    Bytes object = TRY(compile(program, job));
    TRY(store_code(store, job, Tuning::this_cpu, object));
    TRY(store_code(store, job, Tuning::any_cpu, TRY(compiler_.compile(job, Tuning::any_cpu))));
    return object;
  }
  if (!store.is_readable()) return compile(program, job);

  Result<Bytes> stored = find_stored_code(store, job, instruction_set_flags());
  if (stored) return stored;
  Result<Bytes> compiled = compile(program, job);
  if (compiled) return compiled;
  return fail(compiled.error().code, "cannot compile program '{}' ({}), and {}", job.name,
              compiled.error().text(), stored.error().text());
}

Result<Bytes> CodeSource::compile(const Object& program, const protocol::CompileJob& job) {
  return broker_.tenants->compile_within_quota(
      program, [&] { return compiler_.compile(job, Tuning::this_cpu); });
}

}  // namespace xb::broker
