#include "dataplane/test_run/test_runner.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "base/shared_memory.hpp"
#include "dataplane/test_run/repeater.hpp"
#include "dataplane/test_run/test_frames.hpp"

namespace xb::dataplane {
namespace {

class LaneServer {
 public:
  LaneServer(CpuSlots& slots, const ObjectStore& store, const Channel& channel, Mapping buffer)
      : slots_(slots), store_(store), channel_(channel), buffer_(std::move(buffer)) {}

  void serve() {
    pthread_setname_np(pthread_self(), "test-run");
    while (const auto job = channel_.receive<protocol::TestJob>()) {
      const auto run_job = [&](const auto& context) { return run(*job, context); };
      if (!channel_.answer(std::visit(run_job, job->context))) return;
    }
  }

 private:
  template <typename Context>
  Result<protocol::TestOutcome> run(const protocol::TestJob& job, const Context& context) {
    TestFrame<Context> frame(context, job.frame, {buffer_.data(), buffer_.size()});
    frame.get().mtu = job.mtu;
    Repeater repeater(job.repeat);
    while (true) {
      {
        const CpuSlots::Held slot = slots_.hold(job.cpu % slots_.count());
        frame.get().network = store_.find_network(job.network_id);
        const ProgramRun run(store_, slot.execution(), job.program_id);
        if (!run.is_loaded()) {
          return fail(ENOENT, "program {} is not in the dataplane", job.program_id);
        }
        repeater.take_turn(run, &frame.get());
      }
      if (repeater.finished()) break;
      if (is_cancelled()) return fail(EINTR);
    }
    protocol::TestOutcome outcome = TRY(frame.outcome());
    outcome.return_value = repeater.return_value();
    outcome.mean_nanoseconds = repeater.mean_nanoseconds();
    return outcome;
  }

  [[nodiscard]] bool is_cancelled() const {
    pollfd broker{.fd = channel_.fd(), .events = POLLRDHUP};
    return ::poll(&broker, 1, 0) > 0;
  }

  CpuSlots& slots_;
  const ObjectStore& store_;
  const Channel& channel_;
  Mapping buffer_;
};

}  // namespace

TestRunner::~TestRunner() {
  for (const Lane& lane : lanes_) ::shutdown(lane.channel.fd(), SHUT_RDWR);
}

Result<> TestRunner::start(const protocol::TestRun& request) {
  if (!request.channel) return fail(EPROTO, "a test run without a channel");
  lanes_.remove_if([](const Lane& lane) { return lane.ended.load(); });
  Mapping buffer = TRY(Mapping::anonymous(kTestBufferSize, PROT_READ | PROT_WRITE, MAP_32BIT));
  Channel channel(TRY(duplicate(request.channel->get())));

  Lane& lane = lanes_.emplace_back();
  lane.channel = std::move(channel);
  lane.thread = std::jthread([this, &lane, buffer = std::move(buffer)]() mutable {
    LaneServer(slots_, store_, lane.channel, std::move(buffer)).serve();
    ::shutdown(lane.channel.fd(), SHUT_RDWR);
    lane.ended = true;
  });
  return {};
}

}  // namespace xb::dataplane
