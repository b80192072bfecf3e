#include "broker/control/status.hpp"

#include <nlohmann/json.hpp>

#include "broker/calls/sessions.hpp"
#include "broker/handles/handles.hpp"
#include "broker/maps/map.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/dataplane_link.hpp"

namespace xb::broker {
namespace {

using Json = nlohmann::ordered_json;

Json describe_pids(Broker& broker) {
  const bool has_dataplane = broker.dataplane->wait_until_ready().has_value();
  const pid_t dataplane = has_dataplane ? broker.dataplane->pid() : 0;
  return {{"supervisor", ::getppid()},
          {"broker", ::getpid()},
          {"dataplane", dataplane > 0 ? Json(dataplane) : Json()}};
}

Json describe_programs(Broker& broker) {
  Json programs = Json::array();
  for (const auto& program : broker.registry->all<Program>()) {
    Json map_ids = Json::array();
    for (const auto& map : program->maps()) map_ids.push_back(map->id());
    programs.push_back({{"id", program->id()},
                        {"name", program->name()},
                        {"compiled_from", "bytecode"},
                        {"map_ids", std::move(map_ids)}});
  }
  return programs;
}

Json describe_maps(Broker& broker) {
  Json maps = Json::array();
  for (const auto& map : broker.registry->all<Map>()) {
    maps.push_back({{"id", map->id()},
                    {"name", map->name()},
                    {"key_size", map->shape().key_size},
                    {"value_size", map->shape().value_size},
                    {"max_entries", map->shape().max_entries}});
  }
  return maps;
}

Json describe_clients(Broker& broker) {
  Json clients = Json::array();
  for (const Sessions::Summary& session : broker.sessions->summaries()) {
    clients.push_back({{"pid", session.first_process}, {"calls", session.calls}});
  }
  return clients;
}

}  // namespace

std::string describe_status(Broker& broker) {
  Json status{{"version", XB_VERSION}, {"directory", broker.settings.directory}};
  status["pids"] = describe_pids(broker);
  broker.handles->settle();
  status["ports"] = Json::array();
  status["programs"] = describe_programs(broker);
  status["maps"] = describe_maps(broker);
  status["clients"] = describe_clients(broker);
  return status.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace xb::broker
