#include "broker/test_run/lane.hpp"

#include <poll.h>
#include <sys/socket.h>

namespace xb::broker {
namespace {

// A run that takes longer lets the session's other calls pass.
constexpr int kQuickRunMs = 2;
constexpr int kSignalCheckMs = 10;

Result<Channel> open_lane(DataplaneLink& dataplane, Call& call) {
  call.let_others_run();
  TRY(dataplane.wait_until_ready());
  auto ends = TRY(Channel::create_pair());
  TRY(dataplane.call(protocol::TestRun{share(ends.second.release())}));
  return std::move(ends.first);
}

// The lane may be new, or lead to a dataplane that has died. Nothing has run in either case.
Result<> submit(DataplaneLink& dataplane, Call& call, Channel& lane, const protocol::TestJob& job) {
  if (lane.fd() >= 0 && lane.send(job)) return {};
  Result<Channel> opened = open_lane(dataplane, call);
  if (!opened && opened.error().code == EPIPE) opened = open_lane(dataplane, call);
  lane = TRY(std::move(opened));
  return lane.send(job);
}

bool answers_within(const Channel& lane, int timeout_ms) {
  pollfd answer{.fd = lane.fd(), .events = POLLIN};
  return ::poll(&answer, 1, timeout_ms) > 0;
}

// Once the lane is shut down, the dataplane still answers: then the program has stopped running.
void wait_or_cancel(Call& call, const Channel& lane) {
  if (answers_within(lane, kQuickRunMs)) return;
  call.let_others_run();
  while (!answers_within(lane, kSignalCheckMs)) {
    if (!call.client.is_waiting() || call.client.has_pending_signal()) {
      ::shutdown(lane.fd(), SHUT_WR);
      return;
    }
  }
}

}  // namespace

Result<protocol::TestOutcome> run_in_dataplane(DataplaneLink& dataplane, Call& call,
                                               const protocol::TestJob& job) {
  // Each thread keeps a lane to a thread of the dataplane, so a run costs one message each way.
  thread_local Channel lane;
  TRY(submit(dataplane, call, lane, job));
  wait_or_cancel(call, lane);
  Result<protocol::TestOutcome> outcome = lane.await<protocol::TestOutcome>();
  if (!outcome && outcome.error().code == EPIPE) {
    return fail(EINTR, "the dataplane ended during a test run of program {}", job.program_id);
  }
  return outcome;
}

}  // namespace xb::broker
