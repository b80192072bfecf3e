#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

#include "base/log.hpp"
#include "base/process/process.hpp"
#include "broker/broker.hpp"
#include "broker/watch/metrics.hpp"
#include "cli/background.hpp"
#include "cli/commands.hpp"
#include "cli/config/config.hpp"
#include "cli/errors.hpp"
#include "shim/rules.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::cli {
namespace {

// Were stderr closed, log lines would go to whatever took its number.
void open_missing_stdio() {
  Fd filler;
  do {
    filler.release();
    filler.reset(::open("/dev/null", O_RDWR));
  } while (filler && filler.get() <= STDERR_FILENO);
}

Result<protocol::Settings> reload_config(const ServeOptions& options,
                                         const supervisor::Config& running) {
  const Config config = TRY(load_config(options));
  Config reloaded{running};
  reloaded.settings.log_level = config.settings.log_level;
  reloaded.settings.policy = config.settings.policy;
  if (describe_config(reloaded) != describe_config(config)) {
    log::warning(
        "only log_level and the grants are reloaded; restart the broker for the other changes, "
        "with `xdp-broker restart`");
  }
  return reloaded.settings;
}

}  // namespace

Result<> serve(const ServeOptions& options) {
  const Result<Config> config = load_config(options);
  if (!config && !supervisor::is_restarting()) return fail(config.error());
  if (options.check_only) {
    fmt::print("{}\n", describe_config(*config));
    return {};
  }
  TRY(require_root("serve"));
  if (shim::is_under_broker()) {
    return fail(EALREADY, "a broker cannot work inside `xdp-broker run`; start it outside");
  }
  open_missing_stdio();
  log::start("supervisor");
  return cli::supervise({.config = config,
                         .takes_over = options.takes_over,
                         .ready_file = options.ready_file,
                         .reload = std::bind_front(reload_config, options)});
}

Result<> supervise(supervisor::Supervision supervision) {
  supervision.describe_outage = broker::describe_outage;
  supervision.answer_scrape = [](Fd connection, const std::string& status) {
    broker::answer_scrape(std::move(connection), [&] { return status; });
  };
  return supervisor::supervise(supervision);
}

Result<> run_broker_process() {
  end_with_parent();
  ::prctl(PR_SET_NAME, "xdp-broker");  // It would be "exe".
  std::signal(SIGPIPE, SIG_IGN);
  log::start("broker");
  broker::run_broker();
}

Result<> run_wind_up_process() {
  ::prctl(PR_SET_NAME, "xdp-broker-left");
  std::signal(SIGPIPE, SIG_IGN);
  log::start("wind-up");
  return broker::wind_up();
}

}  // namespace xb::cli
