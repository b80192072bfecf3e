#pragma once

#include <functional>

#include "protocol/supervisor.hpp"

namespace xb::supervisor {

// The arguments with which the supervisor runs its own executable, which must call run_broker() and
// wind_up().
constexpr const char* kBrokerSubcommand = "broker-process";
constexpr const char* kWindUpSubcommand = "wind-up";

struct Config {
  protocol::Settings settings;
  std::string metrics_address;  // Empty for no endpoint.
  XB_WIRE_FIELDS(settings, metrics_address)
};

// Who started it. Only the first leaves programs attached on SIGTERM, and talks to systemd.
enum class Role : u8 { service, shared_by_runs, private_to_run };

struct Supervision {
  Role role = Role::service;
  // An error only if is_restarting(), where it brings back the previous settings.
  Result<Config> config;
  // Whether it takes over from a supervisor that runs, and yields to the next that asks.
  bool takes_over = false;
  // Unless empty, this exists from when we forward until we end or have yielded.
  std::string ready_file;
  // Everything stops when this fd hangs up.
  SharedFd lifeline;
  // Called once, when requests are first answered.
  std::function<void()> on_serving = [] {};
  // Called on SIGHUP, for settings of which those that need no restart are then applied.
  std::function<Result<protocol::Settings>(const Config& running)> reload;

  // While no broker can start: the JSON of `status`, and how to answer a scrape with that.
  std::function<std::string(const protocol::Outage&)> describe_outage;
  std::function<void(Fd connection, const std::string& status)> answer_scrape;
};

// Whether this process replaces a supervisor, by `restart` or by systemd.
bool is_restarting();

// Runs a broker and a dataplane in $XDP_BROKER_DIR, and replaces each when it dies or hangs, until
// `stop` or a signal. Fails with EADDRINUSE if another supervisor has the directory. The caller has
// no other thread.
Result<> supervise(const Supervision& supervision);

// Mounts the state, for a supervisor whose own mounts would end with it.
Result<> prepare_state();

// `stop`, when no supervisor runs. ENOENT if there is no state, EADDRINUSE if one does run.
Result<> discard_state();

}  // namespace xb::supervisor
