#include "broker/control/control_server.hpp"

#include <thread>

#include "base/log.hpp"
#include "base/process/process.hpp"
#include "broker/attach/attachments.hpp"
#include "broker/calls/sessions.hpp"
#include "broker/containers/oci_server.hpp"
#include "broker/control/requests.hpp"
#include "broker/control/sockets.hpp"
#include "broker/handles/handles.hpp"
#include "broker/network/netlink_message.hpp"
#include "broker/objects/registry.hpp"
#include "broker/ports/ports.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/dataplane_link.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/streams/streams.hpp"
#include "broker/supervisor/messages.hpp"
#include "broker/supervisor/vault.hpp"
#include "broker/tenants/tenants.hpp"
#include "broker/watch/capture.hpp"
#include "broker/watch/metrics_server.hpp"
#include "broker/watch/status.hpp"

namespace xb::broker {
namespace {

constexpr int kRequestTimeoutMs = 30'000;

Result<> report_phase(const Broker& broker, supervision::Phase phase) {
  return broker.vault->supervisor().send(supervision::BrokerMessage(phase));
}

// One request from the xdp-broker command.
class ControlConnection {
 public:
  ControlConnection(Broker& broker, Fd socket) : broker_(broker), channel_(std::move(socket)) {}

  void serve() {
    const Result<control::Request> request = receive();
    const Result<> answered =
        request ? std::visit([this](const auto& body) { return answer(body); }, request->body)
                : channel_.answer<void>(fail(request.error()));
    if (!answered && answered.error().code != EPIPE) {
      log::warning("control socket: {}", answered.error().text());
    }
  }

 private:
  Result<control::Request> receive() {
    const Message message = TRY(channel_.receive_message(kRequestTimeoutMs));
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
    return channel_.answer(broker_.handles->clone_default_mount().map(share));
  }

  Result<> answer(const control::AddSession& request) {
    TRY(check_is_listener(request.listener));
    return channel_.answer(broker_.sessions->add(
        request.listener, peer_,
        {.exact_procfs = request.exact_procfs, .trace_output = request.trace_output}));
  }

  Result<> answer(const control::Capture& request) {
    return channel_.answer(start_capture(broker_, request));
  }

  Result<> answer(control::GetStatus /*request*/) {
    // A script that has just started the broker, or killed the dataplane, wants the new one.
    (void)broker_.dataplane->wait_until_ready();
    return channel_.answer(Result<std::string>(describe_status(broker_)));
  }

  Result<> answer(control::OpenTrace /*request*/) {
    return channel_.answer(broker_.streams->open_trace().map(share));
  }

  Result<> answer(control::ListProgram request) {
    if (const auto program = broker_.registry->find<Program>(request.id)) {
      return channel_.answer(broker_.publisher->list(*program));
    }
    return channel_.answer<protocol::Listing>(
        fail(ENOENT, "there is no program {}; `xdp-broker status` lists them", request.id));
  }

  Result<> answer(const control::Reload& request) {
    broker_.tenants->set_policy(request.policy);
    log::set_level(request.log_level);
    // If the dataplane is down, its successor starts with that level.
    (void)broker_.dataplane->call(protocol::SetLogLevel{request.log_level});
    log::info("the new settings are in force");
    return channel_.answer(Result<>());
  }

  Result<> answer(control::Stop /*request*/) {
    const SharedFd supervisor = share(TRY(duplicate(TRY(Process::open(::getppid())).fd())));
    log::info("stopping");
    broker_.attachments->detach_all();
    broker_.ports->close_all();
    (void)channel_.answer(Result<SharedFd>(supervisor));  // The supervisor asks without waiting.
    return report_phase(broker_, supervision::Phase::stopped);
  }

  Broker& broker_;
  Channel channel_;
  pid_t peer_ = 0;
};

}  // namespace

Result<> serve_control_socket(Broker& broker, Fd socket) {
  for (SharedFd& listening : TRY(broker.vault->take_inherited<SharedFd>(kMetricsSocketKey))) {
    std::thread(serve_metrics, std::ref(broker), std::move(listening)).detach();
  }
  for (SharedFd& listening : TRY(broker.vault->take_inherited<SharedFd>(kOciSocketKey))) {
    std::thread(serve_oci_runtimes, std::ref(broker), std::move(listening)).detach();
  }
  TRY(report_phase(broker, supervision::Phase::serving));
  std::thread([&broker] {
    while (!broker.dataplane->wait_until_ready()) {
    }
    (void)report_phase(broker, supervision::Phase::forwarding);
  }).detach();

  for (;;) {
    ControlConnection connection(broker, accept_connection(socket.get()));
    std::thread(&ControlConnection::serve, std::move(connection)).detach();
  }
}

}  // namespace xb::broker
