#include "broker/watch/status.hpp"

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

namespace xb::broker {
namespace {

using Json = nlohmann::ordered_json;

// In the order of Map::Way.
constexpr const char* kWayNames[] = {"", "one memory", "mirrored", "moved", "one reader"};

Json name_or_null(const std::string& name) { return name.empty() ? Json() : Json(name); }

template <size_t kSize>
Json name_counts(const std::array<const char*, kSize>& names,
                 const std::array<u64, kSize>& counts) {
  Json named = Json::object();
  for (size_t i = 0; i < kSize; ++i) named[names[i]] = counts[i];
  return named;
}

Json describe_counters(const protocol::QueueCounters& counters) {
  return {{"frames", counters.frames()},
          {"missed", counters.missed},
          {"verdicts", name_counts(protocol::kVerdictNames, counters.verdicts)},
          {"drops", name_counts(protocol::kDropCauseNames, counters.drops)}};
}

Json describe_port(const PortStatus& port) {
  const bool is_dpdk = port.steering == Steering::dpdk;
  Json description{{"name", port.name},
                   {"ifindex", port.ifindex},
                   {"netns", port.network_id},
                   {"kind", is_dpdk ? "dpdk" : "af_xdp"},
                   {"steering", kSteeringNames[static_cast<size_t>(port.steering)]},
                   {"up", port.up},
                   {"mtu", port.mtu},
                   {"program_id", port.program_id != 0 ? Json(port.program_id) : Json()}};
  if (is_dpdk) {
    description["device"] = port.device;
    description["from_stack"] = describe_counters(port.counters.from_stack);
  } else {
    description["zero_copy"] = port.zero_copy;
    description["busy_poll"] = port.busy_poll;
  }
  protocol::QueueCounters total;
  Json queues = Json::array();
  for (const protocol::QueueCounters& queue : port.counters.queues) {
    total += queue;
    queues.push_back(describe_counters(queue));
  }
  description["counters"] = describe_counters(total);
  description["queues"] = std::move(queues);
  return description;
}

Json describe_pids(const Status& parts) {
  const pid_t dataplane = parts.dataplane.is_ready() ? parts.dataplane.pid() : 0;
  return {{"supervisor", ::getppid()},
          {"broker", ::getpid()},
          {"dataplane", dataplane > 0 ? Json(dataplane) : Json()}};
}

Json describe_health(const std::string& directory, const std::string& problem) {
  return {{"version", XB_VERSION},
          {"directory", directory},
          {"healthy", problem.empty()},
          {"problem", name_or_null(problem)}};
}

std::string as_text(const Json& status) {
  return status.dump(2, ' ', false, Json::error_handler_t::replace);
}

Json describe_programs(const Status& parts) {
  Json programs = Json::array();
  for (const auto& program : parts.registry.all<Program>()) {
    Json map_ids = Json::array();
    for (const auto& map : program->maps()) map_ids.push_back(map->id());
    programs.push_back(
        {{"id", program->id()},
         {"name", program->name()},
         {"type", program_type_name(program->type())},
         {"compiled_from",
          parts.publisher.is_compiled_from_source_ir(*program) ? "source-ir" : "bytecode"},
         {"map_ids", std::move(map_ids)},
         {"container", name_or_null(parts.tenants.owner_of(*program))}});
    programs.back()["runs_in"] = program->has_kernel_id()      ? Json("kernel")
                                 : program->is_for_dataplane() ? Json("dataplane")
                                                               : Json();
    if (program->has_fallen_back())
      programs.back()["fallback"] = program->record().why_not_runnable;
    if (auto why = parts.publisher.refusal_of(*program)) programs.back()["refused"] = why->text();
  }
  return programs;
}

Json describe_maps(const Status& parts) {
  Json maps = Json::array();
  for (const auto& map : parts.registry.all<Map>()) {
    maps.push_back({{"id", map->id()},
                    {"name", map->name()},
                    {"type", map->type().name},
                    {"key_size", map->shape().key_size},
                    {"value_size", map->shape().value_size},
                    {"max_entries", map->shape().max_entries},
                    {"container", name_or_null(parts.tenants.owner_of(*map))}});
    maps.back()["shared_with_kernel"] = name_or_null(kWayNames[static_cast<size_t>(map->way())]);
    if (auto why = parts.publisher.refusal_of(*map)) maps.back()["refused"] = why->text();
  }
  return maps;
}

Json describe_clients(const Status& parts) {
  Json clients = Json::array();
  for (const Sessions::Summary& session : parts.sessions.summaries()) {
    clients.push_back({{"pid", session.first_process},
                       {"container", name_or_null(session.container)},
                       {"calls", session.calls}});
  }
  return clients;
}

Json describe_refusals(const Refusals& refusals) {
  Json all = Json::array();
  for (const Refusals::Refusal& refusal : refusals.recent()) {
    const char* errno_name = ::strerrorname_np(refusal.error.code);
    all.push_back(
        {{"time", fmt::format("{:%FT%TZ}", fmt::gmtime(refusal.time))},
         {"count", refusal.count},
         {"thread", refusal.thread},
         {"container", name_or_null(refusal.container)},
         {"call", refusal.call},
         {"errno", errno_name != nullptr ? errno_name : std::to_string(refusal.error.code)},
         {"reason", refusal.error.why}});
  }
  return all;
}

}  // namespace

std::string Status::describe() const {
  Json pids = describe_pids(*this);
  std::string problem = dataplane.trouble();
  if (problem.empty() && pids["dataplane"].is_null()) problem = "the dataplane is starting";
  Json status = describe_health(directory, problem);
  status["pids"] = std::move(pids);
  handles.settle();
  status["ports"] = Json::array();
  for (const PortStatus& port : ports.status()) status["ports"].push_back(describe_port(port));
  status["programs"] = describe_programs(*this);
  status["maps"] = describe_maps(*this);
  status["clients"] = describe_clients(*this);
  status["refusals"] = describe_refusals(refusals);
  return as_text(status);
}

std::string describe_outage(const protocol::Outage& outage) {
  Json status = describe_health(outage.directory, outage.problem);
  status["pids"] = {{"supervisor", ::getpid()},
                    {"broker", Json()},
                    {"dataplane", outage.dataplane > 0 ? Json(outage.dataplane) : Json()}};
  for (const char* unknown : {"ports", "programs", "maps", "clients", "refusals"})
    status[unknown] = Json::array();
  return as_text(status);
}

Result<protocol::CompileJob> Status::job_of(u32 program_id) const {
  const auto program = registry.find<Program>(program_id);
  if (!program)
    return fail(ENOENT, "there is no program {}; `xdp-broker status` lists them", program_id);
  protocol::CompileJob job = TRY(Publisher::job_for(*program));
  if (!publisher.is_compiled_from_source_ir(*program)) job.source.reset();
  return job;
}

}  // namespace xb::broker
