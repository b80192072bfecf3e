#include "jit/compile.hpp"

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/burst/burst.hpp"
#include "jit/lift/lift.hpp"
#include "jit/link/link.hpp"
#include "jit/optimise/optimise.hpp"
#include "jit/optimise/weights.hpp"
#include "jit/scout/scout.hpp"
#include "jit/source/adopt.hpp"

namespace xb::jit {
namespace {

// A fault of the lifter's must fail the job, and never turn into wrong code.
Result<> check_ir(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) return fail(EIO, "invalid IR: {}", problems);
  return {};
}

Result<protocol::Listing> make_listing(const llvm::Module& module, const Target& target,
                                       protocol::Effort effort) {
  protocol::Listing listing;
  llvm::raw_string_ostream(listing.ir) << module;
  listing.assembly = TRY(target.emit_assembly(*llvm::CloneModule(module), effort));
  return listing;
}

}  // namespace

Result<protocol::Compiled> compile(const protocol::CompileRequest& request, RuntimeModule& runtime,
                                   const Target& target) {
  const protocol::CompileJob& job = request.job;
  const protocol::Effort effort = affordable_effort(job.instructions.size(), request.effort);
  llvm::Module& module = runtime.module();
  module.setModuleIdentifier(job.name);
  module.setSourceFileName(job.name);

  const Program program = TRY(decode_program(job.instructions, job.maps.size()));
  TRY((job.source ? adopt_source : lift_program)(program, job, request.levers, module));
  if (effort == protocol::Effort::full && !job.source) weigh_branches(module);
  // The scout rests on what the verifier checked, which is the bytecode.
  if (effort == protocol::Effort::full && !job.source) add_scouts(module, job);
  if (effort == protocol::Effort::full && request.levers.burst_loop &&
      job.context == runtime::Context::xdp) {
    keep_burst_loop(module);
  }
  TRY(link_with_runtime(module,
                        request.levers.inline_helpers && effort != protocol::Effort::minimal));
  TRY(check_ir(module));
  target.claim(module);
  TRY(optimise(module, target, request.levers, effort));

  protocol::Compiled compiled;
  if (request.wants_listing) compiled.listing = TRY(make_listing(module, target, effort));
  compiled.object = TRY(target.emit_object(module, effort));
  return compiled;
}

}  // namespace xb::jit
