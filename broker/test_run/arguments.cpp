#include "broker/test_run/arguments.hpp"

#include <algorithm>

#include "broker/test_run/lane.hpp"

namespace xb::broker {

Result<Bytes> TestArguments::read_frame(u32 linear_size) const {
  const u32 size = std::min(attr().data_size_in, linear_size + protocol::kMaxTestFragmentBytes);
  Bytes frame = TRY(request_.client.read_bytes(attr().data_in, size));
  if (size < attr().data_size_in) return fail(ENOMEM);
  return frame;
}

Result<Interface> TestArguments::interface(u32 index) const {
  return TRY(runs_.networks.of_client(request_.client))->interface(index);
}

Result<protocol::TestContext> TestArguments::run(const Program& program, u32 ifindex,
                                                 protocol::TestJob job) {
  // Closing an fd ends an extension's link, and empties a program array or a perf event array.
  request_.handles.settle();
  if (!runs_.publisher.is_published(program)) request_.call.let_others_run();
  TRY(runs_.publisher.publish(program));
  // Held until the run ends, and its mirror with it.
  const auto network = TRY(runs_.mirrors.current_for(request_.client));
  if (network) {
    job.network_id = network->id();
    job.mtu = TRY(network->interface(ifindex)).mtu;
  }
  job.program_id = program.id();
  job.repeat = std::max(attr().repeat, 1U);
  job.cpu = request_.client.cpu();
  runs_.streams.pump();
  const protocol::TestOutcome outcome = TRY(run_in_dataplane(runs_.dataplane, request_.call, job));
  runs_.streams.pump();
  TRY(write_outcome(outcome));
  return outcome.context;
}

Result<> TestArguments::write_outcome(const protocol::TestOutcome& outcome) {
  auto& test = request_.attr.classic.test;
  // Callers from before `data_size_out` was an input give 0, and must have room for all.
  const size_t size = outcome.frame.size();
  const size_t room = test.data_size_out == 0 ? size : std::min<size_t>(test.data_size_out, size);
  if (test.data_out != 0) TRY(request_.client.write(test.data_out, {outcome.frame.data(), room}));
  test.data_size_out = size;
  test.retval = outcome.return_value;
  test.duration = outcome.mean_nanoseconds;
  TRY(request_.write_back(test.data_size_out));
  TRY(request_.write_back(test.retval));
  TRY(request_.write_back(test.duration));
  if (room < size) return fail(ENOSPC);
  return {};
}

Result<> TestArguments::write_context(ByteView context) {
  auto& test = request_.attr.classic.test;
  if (test.ctx_out == 0) return {};
  const size_t room = std::min<size_t>(test.ctx_size_out, context.size());
  TRY(request_.client.write(test.ctx_out, context.first(room)));
  test.ctx_size_out = context.size();
  TRY(request_.write_back(test.ctx_size_out));
  if (room < context.size()) return fail(ENOSPC);
  return {};
}

}  // namespace xb::broker
