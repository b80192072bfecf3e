#include "cli/watch/views.hpp"

#include <fmt/core.h>

#include <functional>
#include <nlohmann/json.hpp>

#include "base/types.hpp"
#include "cli/table.hpp"

namespace xb::cli {
namespace {

using Json = nlohmann::ordered_json;
using Pointer = Json::json_pointer;

std::string cell(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return value.is_null() ? "-" : value.dump();
  std::string list;
  for (const Json& element : value) list += (list.empty() ? "" : ",") + cell(element);
  return list;
}

struct Column {
  const char* heading;
  const char* key;
};

std::string list_objects(const Json& objects, std::initializer_list<Column> columns) {
  if (objects.empty()) return "";
  Table::Row headings;
  for (const Column& column : columns) headings.emplace_back(column.heading);
  Table table(headings);
  for (const Json& object : objects) {
    Table::Row row;
    for (const Column& column : columns) row.push_back(cell(object[column.key]));
    table.add(row);
  }
  return "\n" + table.text();
}

std::string port_mode(const Json& port) {
  if (port["kind"] == "dpdk") return "DPDK " + cell(port["device"]);
  return fmt::format("AF_XDP {}, {}{}", cell(port["steering"]),
                     port["zero_copy"].get<bool>() ? "zero-copy" : "copy",
                     port["busy_poll"].get<bool>() ? ", busy poll" : "");
}

std::string port_program(const Json& port, const Json& programs) {
  for (const Json& program : programs) {
    if (program["id"] == port["program_id"])
      return cell(program["id"]) + " " + cell(program["name"]);
  }
  return cell(port["program_id"]);
}

std::string list_ports(const Json& status) {
  Table table({"PORT", "NETNS", "STATE", "MTU", "QUEUES", "PROGRAM", "MODE"});
  for (const Json& port : status["ports"]) {
    table.add({cell(port["name"]), cell(port["netns"]), port["up"].get<bool>() ? "up" : "down",
               cell(port["mtu"]), std::to_string(port["queues"].size()),
               port_program(port, status["programs"]), port_mode(port)});
  }
  return table.text();
}

// A row for each set of counters, less what they had counted before.
class CounterTable {
 public:
  explicit CounterTable(std::function<std::string(u64)> format) : format_(std::move(format)) {}

  void add(const std::string& name, const std::string& queue, const Json& now, const Json& before) {
    const auto count = [&](const std::string& path) {
      const u64 later = now[Pointer(path)];
      const u64 earlier = before.is_null() ? 0 : before[Pointer(path)].get<u64>();
      return later >= earlier ? later - earlier : later;  // A new dataplane counts from zero.
    };
    Table::Row row{name, queue, format_(count("/frames"))};
    for (const char* verdict : {"pass", "drop", "tx", "redirect", "aborted"}) {
      row.push_back(format_(count(std::string("/verdicts/") + verdict)));
    }
    std::string lost;
    for (const auto& cause : now["drops"].items()) {
      const u64 frames = count("/drops/" + cause.key());
      if (frames != 0)
        lost += fmt::format("{}{} {}", lost.empty() ? "" : ", ", format_(frames), cause.key());
    }
    row.push_back(lost.empty() ? format_(0) : lost);
    table_.add(row);
  }

  // `before` is null for a port with no past.
  void add_port(const Json& port, const Json& before, bool by_queue) {
    const auto add_part = [&](const std::string& name, const std::string& queue,
                              const std::string& path) {
      const Pointer part(path);
      if (port.contains(part))
        add(name, queue, port[part], before.contains(part) ? before[part] : Json());
    };
    add_part(cell(port["name"]), "all", "/counters");
    const size_t queues = port["queues"].size();
    for (size_t queue = 0; by_queue && queues > 1 && queue < queues; ++queue) {
      add_part("", std::to_string(queue), fmt::format("/queues/{}", queue));
    }
    add_part("", "stack", "/from_stack");
  }

  [[nodiscard]] std::string text() const { return table_.text(); }

 private:
  std::function<std::string(u64)> format_;
  Table table_{{"PORT", "QUEUE", "FRAMES", "PASS", "DROP", "TX", "REDIRECT", "ABORTED", "LOST"}};
};

std::string format_rate(double rate) {
  if (rate >= 1e6) return fmt::format("{:.2f}M", rate / 1e6);
  if (rate >= 1e4) return fmt::format("{:.1f}k", rate / 1e3);
  return fmt::format("{:.0f}", rate);
}

Json same_port(const Json& port, const Json& ports) {
  for (const Json& other : ports) {
    if (other["netns"] == port["netns"] && other["ifindex"] == port["ifindex"]) return other;
  }
  return {};
}

constexpr const char* kNoPorts = "No ports: no interface has a program attached.\n";

}  // namespace

std::string format_status(const std::string& status_json) {
  const Json status = Json::parse(status_json);
  const auto pid = [&](const char* name) {
    return status["pids"][name].is_null() ? "DOWN" : cell(status["pids"][name]);
  };
  std::string text = fmt::format("xdp-broker {} in {}\nsupervisor {}, broker {}, dataplane {}\n",
                                 cell(status["version"]), cell(status["directory"]),
                                 pid("supervisor"), pid("broker"), pid("dataplane"));
  if (!status.value("healthy", true))
    text += fmt::format("UNHEALTHY: {}\n", cell(status["problem"]));
  if (status["pids"]["broker"].is_null()) return text;
  text += "\n";
  CounterTable counters([](u64 count) { return std::to_string(count); });
  for (const Json& port : status["ports"]) counters.add_port(port, {}, false);
  text += status["ports"].empty() ? kNoPorts : list_ports(status) + "\n" + counters.text();
  text += list_objects(status["programs"], {{"PROGRAM", "id"},
                                            {"NAME", "name"},
                                            {"TYPE", "type"},
                                            {"FROM", "compiled_from"},
                                            {"MAPS", "map_ids"},
                                            {"CONTAINER", "container"},
                                            {"RUNS IN", "runs_in"}});
  for (const Json& program : status["programs"]) {
    if (!program.contains("fallback")) continue;
    text += fmt::format("XDP program {} runs in the KERNEL: {}\n", cell(program["id"]),
                        cell(program["fallback"]));
  }
  text += list_objects(status["maps"], {{"MAP", "id"},
                                        {"NAME", "name"},
                                        {"TYPE", "type"},
                                        {"KEY", "key_size"},
                                        {"VALUE", "value_size"},
                                        {"ENTRIES", "max_entries"},
                                        {"CONTAINER", "container"},
                                        {"SHARED", "shared_with_kernel"}});
  text += list_objects(status["clients"],
                       {{"CLIENT", "pid"}, {"CONTAINER", "container"}, {"CALLS", "calls"}});
  return text + list_objects(status.value("refusals", Json::array()), {{"REFUSED", "time"},
                                                                       {"TIMES", "count"},
                                                                       {"CONTAINER", "container"},
                                                                       {"CALL", "call"},
                                                                       {"ERRNO", "errno"},
                                                                       {"REASON", "reason"}});
}

std::string format_rates(const std::string& earlier_json, const std::string& later_json,
                         double seconds) {
  const Json earlier = Json::parse(earlier_json);
  const Json later = Json::parse(later_json);
  if (later["ports"].empty()) return kNoPorts;
  CounterTable rates([&](u64 count) { return format_rate(static_cast<double>(count) / seconds); });
  for (const Json& port : later["ports"])
    rates.add_port(port, same_port(port, earlier["ports"]), true);
  return "Frames per second\n" + rates.text();
}

}  // namespace xb::cli
