#include "broker/test_run/arguments.hpp"

#include <algorithm>

#include "broker/handles/handles.hpp"
#include "broker/network/networks.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/streams/streams.hpp"
#include "broker/test_run/lane.hpp"

namespace xb::broker {

Result<> TestArguments::read_context_into(ByteSpan context) const {
  if (attr().ctx_in == 0) return {};
  if (attr().ctx_size_in > kPageSize) return fail(E2BIG);
  const Bytes given = TRY(request_.client.read_bytes(attr().ctx_in, attr().ctx_size_in));
  const auto known_end = given.begin() + std::min(given.size(), context.size());
  if (std::any_of(known_end, given.end(), [](u8 byte) { return byte != 0; })) return fail(E2BIG);
  std::copy(given.begin(), known_end, context.begin());
  return {};
}

Result<Bytes> TestArguments::read_frame(u32 linear_size) const {
  const u32 size = std::min(attr().data_size_in, linear_size + protocol::kMaxTestFragmentBytes);
  Bytes frame = TRY(request_.client.read_bytes(attr().data_in, size));
  if (size < attr().data_size_in) return fail(ENOMEM);
  return frame;
}

Result<Interface> TestArguments::interface(u32 index) const {
  return TRY(request_.broker.networks->of_client(request_.client))->interface(index);
}

Result<protocol::TestContext> TestArguments::run(const Program& program, u32 ifindex,
                                                 protocol::TestJob job) {
  Broker& broker = request_.broker;
  // Closing an fd ends an extension's link, and empties a program array or a perf event array.
  broker.handles->settle();
  if (!broker.publisher->is_published(program)) {
    request_.call.let_others_run();
    TRY(broker.publisher->publish(program));
  }
  // Held until the run ends, and its mirror with it.
  const auto network = TRY(broker.networks->mirrored_for(request_.client));
  if (network) {
    job.network_id = network->id();
    job.mtu = TRY(network->interface(ifindex)).mtu;
  }
  job.program_id = program.id();
  job.repeat = std::max(attr().repeat, 1U);
  job.cpu = request_.client.cpu();
  broker.streams->flush();
  const protocol::TestOutcome outcome = TRY(run_in_dataplane(request_.call, job));
  broker.streams->flush();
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
