#include "broker/control/control_server.hpp"

#include "base/log.hpp"
#include "base/process/process.hpp"
#include "base/process/pulse.hpp"
#include "base/process/threads.hpp"
#include "broker/calls/sockets.hpp"
#include "protocol/control.hpp"

namespace xb::broker {
namespace {

constexpr int kRequestTimeoutMs = 30'000;
constexpr std::chrono::seconds kDataplanePatience{3};

// One request from the xdp-broker command.
class ControlConnection {
 public:
  ControlConnection(const ControlServer& server, Fd socket)
      : server_(server), channel_(std::move(socket)) {}

  void serve(int timeout_ms) {
    const Result<control::Request> request = receive(timeout_ms);
    const Result<> answered =
        request ? std::visit([this](const auto& body) { return answer(body); }, request->body)
                : channel_.answer<void>(fail(request.error()));
    if (!answered && answered.error().code != EPIPE) {
      log::warning("control socket: {}", answered.error().text());
    }
  }

 private:
  Result<control::Request> receive(int timeout_ms) {
    const Message message = TRY(channel_.receive_message(timeout_ms));
    peer_ = TRY(trusted_peer(channel_.fd()));
    Result<control::Request> request = decode<control::Request>(message);
    if (leading_value<u32>(message.bytes) != control::kVersion &&
        !(request && std::holds_alternative<control::Stop>(request->body))) {
      return fail(EPROTO, "the running broker is version " XB_VERSION
                          " and this command is not; end it with `xdp-broker stop`");
    }
    return request;
  }

  Result<> answer(control::GetMount /*request*/) {
    return channel_.answer(server_.bpffs.clone_default_mount().map(share));
  }

  Result<> answer(const control::AddSession& request) {
    TRY(check_is_listener(request.listener));
    return channel_.answer(server_.sessions.add(
        request.listener, peer_,
        {.exact_procfs = request.exact_procfs, .trace_output = request.trace_output}));
  }

  Result<> answer(const control::StartContainer& request) {
    const Gate::Pass pass = server_.containers.gate.enter();
    return channel_.answer(server_.containers.start(request, peer_));
  }

  Result<> answer(const control::EnterContainer& request) {
    const Gate::Pass pass = server_.containers.gate.enter();
    return channel_.answer(server_.containers.enter(request, peer_));
  }

  Result<> answer(const control::AddService& /*request*/) {
    return channel_.answer<void>(fail(EINVAL, "services have a socket of their own"));
  }

  Result<> answer(const control::Capture& request) {
    return channel_.answer(server_.captures.start(request));
  }

  Result<> answer(control::GetStatus /*request*/) {
    // A script that has just started the broker, or killed the dataplane, wants the new one.
    (void)server_.status.dataplane.wait_until_ready(kDataplanePatience);
    return channel_.answer(Result<std::string>(server_.status.describe()));
  }

  Result<> answer(control::OpenTrace /*request*/) {
    return channel_.answer(server_.trace.add_reader().map(share));
  }

  Result<> answer(control::ListProgram request) {
    return channel_.answer(
        server_.status.job_of(request.id).and_then([&](const protocol::CompileJob& job) {
          return server_.compiler.list(job);
        }));
  }

  Result<> answer(const control::Reload& request) {
    server_.reloading(request);
    log::info("the new settings are in force");
    return channel_.answer(Result<>());
  }

  Result<> answer(control::Stop /*request*/) {
    (void)channel_.answer(
        Result<SharedFd>(share(TRY(duplicate(TRY(Process::open(::getppid())).fd())))));
    return server_.supervisor.report(protocol::Phase::stopping);
  }

  Result<> answer(control::Restart /*request*/) {
    return server_.supervisor.report(protocol::RestartAsked{share(channel_.release())});
  }

  const ControlServer& server_;
  Channel channel_;
  pid_t peer_ = 0;
};

}  // namespace

void ControlServer::serve_one(const SharedFd& listening, int timeout_ms) const {
  Fd socket =
      await_connection(listening->get(), timeout_ms) ? accept_connection(listening->get()) : Fd();
  if (!socket) return;
  const auto connection = std::make_shared<ControlConnection>(*this, std::move(socket));
  if (start_thread([connection] { connection->serve(kRequestTimeoutMs); })) return;
  // `status` and `stop` are needed most when threads have run out.
  pulse::begin_slow_step();
  connection->serve(timeout_ms);
}

}  // namespace xb::broker
