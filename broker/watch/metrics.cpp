#include "broker/watch/metrics.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/types.hpp"

namespace xb::broker {
namespace {

using Json = nlohmann::ordered_json;

// The samples of one metric, which the format wants together.
class Family {
 public:
  Family(const char* name, const char* type, const char* help)
      : name_(fmt::format("xdp_broker_{}", name)),
        text_(fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type)) {}

  Family& add(const std::string& labels, u64 value) {
    text_ += labels.empty() ? fmt::format("{} {}\n", name_, value)
                            : fmt::format("{}{{{}}} {}\n", name_, labels, value);
    return *this;
  }

  // A sample for each of an object's counts, with its key as one more label.
  void add_each(const std::string& labels, const char* label, const Json& counts) {
    for (const auto& count : counts.items()) {
      add(fmt::format("{},{}=\"{}\"", labels, label, count.key()), count.value());
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

std::string label_value(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

std::string format_port_metrics(const Json& ports) {
  Family up("port_up", "gauge", "Whether the port is up.");
  Family program("port_program_id", "gauge", "The id of the attached program, or 0.");
  Family frames("frames_total", "counter", "Frames that arrived.");
  Family verdicts("verdicts_total", "counter", "Frames by verdict.");
  Family drops("drops_total", "counter", "Frames lost that no program asked to drop, by cause.");
  Family sent("stack_frames_total", "counter", "Frames that the kernel sent to a DPDK port.");
  Family lost("stack_drops_total", "counter", "Frames from the kernel that were lost, by cause.");
  for (const Json& port : ports) {
    const std::string labels =
        fmt::format(R"(port="{}",netns="{}")", label_value(port["name"]), port["netns"].get<u64>());
    up.add(labels, port["up"].get<bool>() ? 1 : 0);
    program.add(labels, port["program_id"].is_null() ? 0 : port["program_id"].get<u64>());
    for (size_t index = 0; index < port["queues"].size(); ++index) {
      const Json& queue = port["queues"][index];
      const std::string queue_labels = fmt::format(R"({},queue="{}")", labels, index);
      frames.add(queue_labels, queue["frames"]);
      verdicts.add_each(queue_labels, "verdict", queue["verdicts"]);
      drops.add_each(queue_labels, "cause", queue["drops"]);
    }
    if (port.contains("from_stack")) {
      sent.add(labels, port["from_stack"]["frames"]);
      lost.add_each(labels, "cause", port["from_stack"]["drops"]);
    }
  }
  return up.text() + program.text() + frames.text() + verdicts.text() + drops.text() + sent.text() +
         lost.text();
}

}  // namespace

std::string format_metrics(const std::string& status_json) {
  const Json status = Json::parse(status_json);
  const auto gauge = [](const char* name, const char* help, u64 value) {
    return Family(name, "gauge", help).add("", value).text();
  };
  const bool has_broker = !status["pids"]["broker"].is_null();
  std::string health = gauge("healthy", "Whether a broker and a dataplane serve.",
                             status["healthy"].get<bool>() ? 1 : 0) +
                       gauge("broker_up", "Whether a broker runs.", has_broker ? 1 : 0) +
                       gauge("dataplane_up", "Whether a dataplane runs.",
                             status["pids"]["dataplane"].is_null() ? 0 : 1);
  if (!has_broker) return health;
  const Json& programs = status["programs"];
  const u64 fallbacks = std::count_if(programs.begin(), programs.end(), [](const Json& program) {
    return program.contains("fallback");
  });
  return health + gauge("programs", "Loaded programs.", programs.size()) +
         gauge("fallback_programs", "XDP programs that run in the kernel.", fallbacks) +
         gauge("maps", "Maps.", status["maps"].size()) +
         gauge("clients", "Commands and containers under the broker.", status["clients"].size()) +
         format_port_metrics(status["ports"]);
}

}  // namespace xb::broker
