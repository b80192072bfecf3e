#include "broker/test_run/test_run.hpp"

#include "broker/test_run/arguments.hpp"

namespace xb::broker {

Result<Reply> TestRuns::run(Request& request) const {
  TestArguments arguments(request, *this);
  const auto& attr = arguments.attr();
  if ((attr.ctx_in == 0) != (attr.ctx_size_in == 0)) return fail(EINVAL);
  if ((attr.ctx_out == 0) != (attr.ctx_size_out == 0)) return fail(EINVAL);

  const auto program = TRY(request.object<Program>(attr.prog_fd));
  if (program->is_bound_to_device()) return fail(EINVAL);
  const std::optional<runtime::Context> context = runtime::context_of(program->type());
  if (!context) {
    return fail(abi::kENOTSUPP, "cannot test-run program '{}': programs of type {} do not run here",
                program->name(), program_type_name(program->type()));
  }
  TRY(*context == runtime::Context::xdp ? test_run_xdp(arguments, *program)
                                        : test_run_skb(arguments, *program));
  return Reply::success();
}

}  // namespace xb::broker
