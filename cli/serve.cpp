#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <cstdlib>

#include "base/log.hpp"
#include "base/process/process.hpp"
#include "broker/broker.hpp"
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

// systemd's sd_notify(3), which is one datagram.
void notify_service_manager(std::string_view state) {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view name = variable != nullptr ? variable : "";
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.empty() || name.size() > sizeof(address.sun_path)) return;
  name.copy(address.sun_path, name.size());
  if (name.front() == '@') address.sun_path[0] = '\0';
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::sendto(socket.get(), state.data(), state.size(), MSG_NOSIGNAL,
               reinterpret_cast<const sockaddr*>(&address),
               offsetof(sockaddr_un, sun_path) + name.size()) < 0) {
    log::warning("cannot notify the service manager: {}", Error{errno}.text());
  }
}

void announce_readiness(const Config& config) {
  log::info("ready, serving {}", config.settings.directory);
  notify_service_manager("READY=1");
}

Result<protocol::Settings> reload_config(const ServeOptions& options, const Config& running) {
  const Config config = TRY(load_config(options));
  Config reloaded = running;
  reloaded.settings.log_level = config.settings.log_level;
  reloaded.settings.policy = config.settings.policy;
  if (describe_config(reloaded) != describe_config(config)) {
    log::warning(
        "only log_level and the grants are reloaded; restart the broker for the other changes");
  }
  return reloaded.settings;
}

}  // namespace

Result<> serve(const ServeOptions& options) {
  const Config config = TRY(load_config(options));
  if (options.check_only) {
    fmt::print("{}\n", describe_config(config));
    return {};
  }
  TRY(require_root("serve"));
  if (shim::is_under_broker()) {
    return fail(EALREADY, "a broker cannot work inside `xdp-broker run`; start it outside");
  }
  open_missing_stdio();
  log::start("supervisor");
  if (config.settings.log_level) log::set_level(*config.settings.log_level);
  return supervisor::supervise({.settings = config.settings,
                                .metrics_address = config.metrics_address,
                                .on_forwarding = [&] { announce_readiness(config); },
                                .reload = [&] { return reload_config(options, config); }});
}

Result<> run_broker_process() {
  end_with_parent();
  ::prctl(PR_SET_NAME, "xdp-broker");  // It would be "exe".
  std::signal(SIGPIPE, SIG_IGN);
  log::start("broker");
  const Result<> outcome = broker::run_broker();
  if (!outcome) log::error("{}", outcome.error().text());
  ::_exit(1);  // Its threads still run, so no destructor may.
}

}  // namespace xb::cli
