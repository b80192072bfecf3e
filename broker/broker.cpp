#include "broker/broker.hpp"

#include <bpf/libbpf.h>

#include "base/log.hpp"
#include "broker/attach/attachments.hpp"
#include "broker/calls/sessions.hpp"
#include "broker/control/control_server.hpp"
#include "broker/handles/handles.hpp"
#include "broker/maps/map.hpp"
#include "broker/netlink/netlink_calls.hpp"
#include "broker/network/networks.hpp"
#include "broker/objects/registry.hpp"
#include "broker/ports/ports.hpp"
#include "broker/programs/btf.hpp"
#include "broker/programs/extension_link.hpp"
#include "broker/programs/program.hpp"
#include "broker/programs/run_statistics.hpp"
#include "broker/publish/dataplane_link.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/store/certificates.hpp"
#include "broker/streams/streams.hpp"
#include "broker/supervisor/inheritance.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {
namespace {

using RestoredObjects = std::vector<std::shared_ptr<Object>>;

// Each step finds by id what the steps before it have restored.
Result<> restore(Broker& broker, RestoredObjects& restored) {
  const auto hold = [&](const auto& objects) {
    restored.insert(restored.end(), objects.begin(), objects.end());
  };
  TRY(broker.registry->start());
  hold(TRY(broker.statistics->start()));
  hold(TRY(Btf::restore_all(broker)));
  const auto maps = TRY(Map::restore_all(broker));
  hold(maps);
  hold(TRY(Program::restore_all(broker)));
  hold(TRY(ExtensionLink::restore_all(broker)));
  TRY(broker.publisher->restore());
  TRY(broker.ports->restore());
  for (const auto& map : maps) TRY(map->restore_references());
  hold(TRY(broker.attachments->restore()));
  TRY(broker.tenants->restore());
  TRY(broker.streams->restore());
  return broker.handles->restore();
}

void resync_dataplane(Broker& broker) {
  broker.publisher->resync();
  broker.statistics->resync();
  broker.streams->resync();
  broker.networks->resync();
  broker.ports->resync();
}

Result<> serve(Broker& broker, Inheritance& inheritance, RestoredObjects& restored) {
  TRY(restore(broker, restored));
  broker.dataplane->start(std::move(inheritance.dataplanes), [&] { resync_dataplane(broker); });
  // What no client, program or attachment holds any longer goes now.
  restored.clear();
  TRY(broker.networks->start());
  TRY(broker.netlink->restore(*broker.vault));
  TRY(broker.sessions->restore());
  return serve_control_socket(broker, std::move(inheritance.control_socket));
}

}  // namespace

Result<> run_broker() {
  ::libbpf_set_print(nullptr);
  Inheritance inheritance = TRY(inherit_from_supervisor());
  const Store store = TRY(Store::open(inheritance.settings.signing));
  const std::unique_ptr<Verifier> verifier = choose_verifier(store);
  Broker broker{.settings = inheritance.settings,
                .vault = inheritance.vault.get(),
                .store = &store,
                .verifier = verifier.get()};
  Registry registry(broker);
  broker.registry = &registry;
  Tenants tenants(broker);
  tenants.set_policy(broker.settings.policy);
  broker.tenants = &tenants;
  DataplaneLink dataplane;
  broker.dataplane = &dataplane;
  Publisher publisher(broker);
  broker.publisher = &publisher;
  RunStatistics statistics(broker);
  broker.statistics = &statistics;
  Handles handles(broker, std::move(inheritance.bpffs));
  broker.handles = &handles;
  Streams streams(broker);
  broker.streams = &streams;
  Networks networks(broker);
  broker.networks = &networks;
  Ports ports(broker);
  broker.ports = &ports;
  Attachments attachments(broker);
  broker.attachments = &attachments;
  NetlinkCalls netlink;
  broker.netlink = &netlink;
  Sessions sessions(broker);
  broker.sessions = &sessions;

  RestoredObjects restored;
  const Result<> served = serve(broker, inheritance, restored);
  // No destructor may run: they would take objects out of the vault, and threads still use them.
  if (!served) log::error("{}", served.error().text());
  ::_exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace xb::broker
