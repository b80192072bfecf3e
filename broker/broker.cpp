#include "broker/broker.hpp"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/log.hpp"
#include "base/process/pulse.hpp"
#include "base/process/threads.hpp"
#include "broker/attach/extension_link.hpp"
#include "broker/attach/xdp_link.hpp"
#include "broker/commands/table.hpp"
#include "broker/containers/containers.hpp"
#include "broker/control/control_server.hpp"
#include "broker/control/service_door.hpp"
#include "broker/files/syscalls.hpp"
#include "broker/files/xdp_sockets.hpp"
#include "broker/handles/questions.hpp"
#include "broker/map_types/table.hpp"
#include "broker/netlink/receive.hpp"
#include "broker/netlink/send.hpp"
#include "broker/netlink/window.hpp"
#include "broker/objects/kernel_objects.hpp"
#include "broker/peers/supervisor_link.hpp"
#include "broker/records/disk_records.hpp"
#include "broker/store/certificates.hpp"
#include "broker/watch/metrics.hpp"

namespace xb::broker {
namespace {

// How long an orderly end waits for the calls in hand.
constexpr std::chrono::seconds kCallPatience{5};

// Builds the parts from the lowest layer up, and wires what flows upward. No part knows of it.
class Broker {
 public:
  Broker(SupervisorLink& supervisor, Inheritance inheritance, Vault vault, Store store,
         Channel bpffs)
      : supervisor_(supervisor),
        inheritance_(std::move(inheritance)),
        vault_(std::move(vault)),
        bpffs_(std::move(bpffs)),
        store_(std::move(store)) {
    tenants_.set_policy(settings_.policy);
    wire_objects();
    wire_networks();
    wire_calls();
    wire_control();
  }

  Result<> serve() {
    TRY(restore());
    in_background([this] { supervisor_.give_up(follow_supervisor().error()); });
    // Nothing may change while a dataplane that we cannot reach still runs the programs.
    has_taken_over_.wait(false);
    // What no client, program or attachment holds any longer goes now.
    registry_.release_restored();
    TRY(resume());
    for (;; pulse::beat()) {
      control_.serve_one(inheritance_.control_socket, pulse::kPeriodMs);
      // Every call needs these two parts, so a lock that is stuck in either counts as a hang.
      (void)registry_.find(ObjectKind::map, 0);
      (void)sessions_.summaries();
    }
  }

 private:
  template <typename Work>
  void in_background(Work work) const {
    if (const Result<> started = start_thread(std::move(work)); !started)
      supervisor_.give_up(started.error());
  }

  void wire_objects() {
    registry_.destroying.listen([this](const Object& object) {
      perf_arrays_.forget(object);
      loader_.forget(object);
      publisher_.withdraw(object);
      const Map* map = object.as<Map>();
      const bool is_mappable =
          map != nullptr && (map->is_mappable_array() || map->type().is_ring_buffer());
      tenants_.release(object, is_mappable ? map->memory() : nullptr);
    });
    handles_.last_user_reference_gone.listen(
        [this](const Object& object) { perf_arrays_.on_last_user_reference(object); });
    handles_.referencing.listen([this](const Object& object, Result<>& outcome) {
      if (object.kind() != Program::kKind || !object.has_kernel_id()) return;
      outcome = loader_.hold(*object.as<Program>()).map([](const SharedFd&) {});
    });
    handles_.settling.listen([this](bool& has_let_go) { has_let_go |= loader_.sweep(); });
    // Ports come last, so that all is there when frames arrive.
    dataplane_.connected.listen([this] {
      publisher_.resync();
      (void)dataplane_.call(statistics_.load_request());
      mirrors_.resync();
      if (!end_previous_dataplane()) return;
      streams_.resync();
      client_sockets_.resync();
      ports_.resync();
      (void)dataplane_.call(protocol::StartTimers{});
    });
  }

  void wire_networks() {
    networks_.used.listen([this](const auto& network) { mirrors_.on_used(network); });
    networks_.abandoned.listen([this](u64 id) { mirrors_.on_abandoned(id); });
    networks_.interface_changed.listen([this](const InterfaceRef& changed) {
      ports_.on_interface_changed(changed);
      client_sockets_.follow(changed);
    });
    networks_.interface_gone.listen([this](const InterfaceRef& gone) {
      forget_in_devmaps(registry_, gone);
      client_sockets_.follow(gone);
      if (ports_.on_interface_gone(gone)) attachments_.follow_interfaces();
    });
    ports_.some_are_astray.listen([this] { attachments_.follow_interfaces(); });
  }

  void wire_calls() {
    const auto bpf = [this](Call& call) {
      return handle_bpf(commands_, {call, call.client, handles_, tenants_});
    };
    dispatcher_.add({{SYS_bpf, "bpf", bpf, false}, launcher_syscall(sessions_, gate_)});
    dispatcher_.add(kernel_attach_syscalls(gateway_));
    dispatcher_.add(netlink_window_syscalls());
    dispatcher_.add(xdp_socket_syscalls(networks_, client_sockets_));
    dispatcher_.add(netlink_sender_.syscalls());
    dispatcher_.add(netlink_receiver_.syscalls());
    dispatcher_.add(file_syscalls(handles_));
  }

  void wire_control() {
    control_.reloading.listen([this](const control::Reload& request) {
      tenants_.set_policy(request.policy);
      log::set_level(request.log_level);
      // If the dataplane is down, its successor starts with that level.
      (void)dataplane_.call(protocol::SetLogLevel{request.log_level});
    });
  }

  // Each step finds by id what the steps before it have restored.
  Result<> restore() {
    TRY(registry_.restore_ids());
    TRY(statistics_.restore(vault_));
    TRY(registry_.restore<RunStatistics::Handle>(statistics_));
    TRY(registry_.restore<Btf>());
    TRY(registry_.restore<Map>(find_map_type));
    TRY(registry_.restore<Program>(statistics_));
    TRY(registry_.restore<ExtensionLink>(publisher_));
    TRY(registry_.restore<XdpLink>(attachments_));
    TRY(registry_.restore<KernelPin>());
    TRY(loader_.restore());
    TRY(tenants_.restore());
    TRY(publisher_.restore());
    TRY(ports_.restore());
    TRY(restore_map_references(vault_, registry_, networks_, [this](const InterfaceRef& egress) {
      return ports_.hold_egress(egress);
    }));
    TRY(client_sockets_.restore());
    TRY(attachments_.restore(registry_));
    TRY(trace_.restore(vault_));
    TRY(perf_arrays_.restore(registry_));
    TRY(netlink_sender_.restore(vault_));
    TRY(netlink_receiver_.restore(vault_));
    TRY(handles_.restore());
    TRY(sessions_.restore());
    TRY(kept_pins_.restore());
    TRY(mirrors_.restore());
    return vault_.check_all_restored();
  }

  // Starts all that acts by itself, and the clients last.
  Result<> resume() {
    in_background([this] { registry_.reap_forever(); });
    in_background([this] { supervisor_.give_up(networks_.watch_forever().error()); });
    in_background([this] { statistics_.follow_sysctl_forever(); });
    in_background([this] { publisher_.converge_forever(); });
    in_background([this] { streams_.pump_forever(); });
    in_background([this] { handles_.settle_forever(); });
    in_background([this] { questions_.take_forever(); });
    in_background([this] { questions_.print_forever(); });
    in_background([this] { ports_.check_forever(); });
    in_background([this] { client_sockets_.sweep_forever(); });
    in_background([this] { sessions_.watch_for_stalls(); });
    in_background([this] { sharing_.mend_mirrors(); });
    sessions_.resume();
    in_background([this] { containers_.serve_runtimes(inheritance_.oci_socket); });
    in_background([this] {
      ServiceDoor{bpffs_, sessions_, containers_.gate}.serve(inheritance_.service_socket);
    });
    in_background([this] { containers_.collect_forever(); });
    for (int count = 0; inheritance_.metrics_socket && count < kMaxScrapes; ++count) {
      in_background([this] { serve_metrics(status_, inheritance_.metrics_socket); });
    }
    TRY(supervisor_.report(protocol::Phase::serving));
    return {};
  }

  Result<> follow_supervisor() {
    const Channel announcements(TRY(duplicate(inheritance_.announcements->get())));
    while (auto announcement = announcements.receive<supervision::Announcement>()) {
      TRY(std::visit([this](auto& news) { return act_on(news); }, *announcement));
    }
    return fail(EPIPE, "lost the supervisor");
  }

  Result<> act_on(protocol::PeerStarted& started) {
    dataplane_.connect(started.pid,
                       Channel(TRY(duplicate(std::exchange(started.channel, {})->get()))));
    if (!dataplane_.is_ready()) return {};
    has_taken_over_ = true;
    has_taken_over_.notify_one();
    return supervisor_.report(protocol::Forwarding{started.pid});
  }

  Result<> act_on(supervision::DataplaneTrouble& trouble) {
    dataplane_.note_trouble(std::move(trouble.why));
    return {};
  }

  Result<> act_on(const supervision::End& end) {
    if (!gate_.close(kCallPatience)) log::warning("ending in the middle of a slow call");
    if (end.detaches) {
      log::info("stopping");
      attachments_.detach_all();
      ports_.close_all();
      containers_.collect();
    } else if (end.successor_follows) {
      ports_.prepare_handover();
    }
    ::_exit(EXIT_SUCCESS);
  }

  // False if ours has died meanwhile, and the previous one had better go on.
  bool end_previous_dataplane() {
    if (!inheritance_.previous_dataplane) return true;
    mirrors_.wait_until_built();
    if (!dataplane_.call(protocol::Synchronize{})) return false;
    (void)supervisor_.report(protocol::Phase::loaded);
    pollfd hang_up{.fd = inheritance_.previous_dataplane->get()};
    ::shutdown(hang_up.fd, SHUT_WR);
    TEMP_FAILURE_RETRY(::poll(&hang_up, 1, -1));  // The supervisor kills one that takes long.
    inheritance_.previous_dataplane = nullptr;
    return true;
  }

  SupervisorLink& supervisor_;
  Inheritance inheritance_;
  const protocol::Settings& settings_ = inheritance_.settings;
  Vault vault_;
  Registry registry_{vault_};
  DataplaneLink dataplane_;
  BpffsLink bpffs_;
  Networks networks_{dataplane_};
  Tenants tenants_{vault_, registry_};
  const Store store_;
  const std::unique_ptr<Verifier> verifier_ = choose_verifier(store_);
  RunStatistics statistics_;

  Compiler compiler_{inheritance_.compiler};
  WithinQuota metered_code_{tenants_, compiler_};
  StoreFirst stored_code_{store_, metered_code_};
  SourceIrFirst code_{stored_code_};
  Mirrors mirrors_{vault_, networks_, dataplane_};
  Publisher publisher_{vault_, registry_, tenants_, dataplane_, mirrors_, code_};

  RingBuffers rings_{bpffs_};
  PerfArrays perf_arrays_{vault_};
  TraceBuffer trace_;
  Streams streams_{registry_, dataplane_, rings_, perf_arrays_, trace_};
  Handles handles_{vault_, registry_, bpffs_, dataplane_, rings_};
  Questions questions_{registry_, bpffs_, rings_};
  KernelLoader loader_{vault_, registry_, perf_arrays_};
  Sharing sharing_{registry_, loader_, publisher_};
  const Gateway gateway_{handles_, sharing_, settings_.kernel_fallback};
  Ports ports_{{settings_, vault_, dataplane_, networks_}};
  ClientSockets client_sockets_{{settings_, vault_, dataplane_, networks_}, registry_};
  Attachments attachments_{vault_, tenants_, networks_, dataplane_, publisher_, handles_, ports_};

  const CommandGroups commands_{
      MapCommands{vault_, registry_, *verifier_, loader_, gateway_},
      ElementCommands{{publisher_, networks_, ports_, perf_arrays_, sharing_, client_sockets_}},
      ProgramCommands{registry_, *verifier_, store_, stored_code_, statistics_, loader_, sharing_,
                      gateway_, networks_},
      LinkCommands{registry_, networks_, publisher_, attachments_, gateway_},
      KernelCommands{gateway_, sharing_, {networks_, mirrors_, dataplane_, publisher_, streams_}},
      ObjectCommands{registry_, loader_, gateway_}};
  Gate gate_;
  Refusals refusals_;
  Dispatcher dispatcher_{gate_, refusals_};
  Sessions sessions_{vault_, dispatcher_};
  NetlinkSender netlink_sender_{
      networks_, refusals_, {tenants_, handles_, attachments_, registry_, gateway_}};
  NetlinkReceiver netlink_receiver_{{networks_, handles_, attachments_}};
  KeptPins kept_pins_{vault_, bpffs_};
  const Containers containers_{settings_.directory, bpffs_,     tenants_, attachments_,
                               sessions_,           kept_pins_, gate_};
  Captures captures_{networks_, dataplane_, ports_};
  const Status status_{
      settings_.directory, registry_, tenants_, dataplane_, publisher_, handles_, ports_,
      sessions_,           refusals_};
  ControlServer control_{supervisor_, bpffs_,      compiler_, trace_,
                         sessions_,   containers_, captures_, status_};
  std::atomic<bool> has_taken_over_ = !inheritance_.previous_dataplane;
};

Result<> inherit_and_serve(SupervisorLink& supervisor) {
  Inheritance inheritance = TRY(supervisor.connect());
  const protocol::Settings& settings = inheritance.settings;
  if (settings.log_level) log::set_level(*settings.log_level);
  Store store = TRY(Store::open(settings.signing));
  const auto records =
      TRY(DiskRecords::open(settings.directory, supervisor, std::move(inheritance.held_fds)));
  Vault vault(*records, TRY(records->load()));
  Channel bpffs(TRY(duplicate(std::exchange(inheritance.bpffs, nullptr)->get())));
  Broker broker(supervisor, std::move(inheritance), std::move(vault), std::move(store),
                std::move(bpffs));
  supervisor.give_up(broker.serve().error());
}

}  // namespace

void run_broker() {
  ::libbpf_set_print(nullptr);
  make_threads_small();
  SupervisorLink supervisor;
  supervisor.give_up(inherit_and_serve(supervisor).error());
}

}  // namespace xb::broker
