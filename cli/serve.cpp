#include <sys/prctl.h>

#include <csignal>

#include "base/log.hpp"
#include "base/process/process.hpp"
#include "broker/broker.hpp"
#include "broker/control/directory.hpp"
#include "broker/supervisor/supervisor.hpp"
#include "cli/commands.hpp"
#include "cli/cpu_list.hpp"
#include "cli/errors.hpp"
#include "shim/rules.hpp"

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

}  // namespace

Result<> serve(const ServeOptions& options) {
  protocol::Settings settings{.directory = broker::Directory::configured_path()};
  if (options.cpus) settings.cpus = TRY(parse_cpu_list(*options.cpus));
  TRY(check_cpus_online(settings.cpus));
  TRY(require_root("serve"));
  if (shim::is_under_broker()) {
    return fail(EALREADY, "a broker cannot work inside `xdp-broker run`; start it outside");
  }
  open_missing_stdio();
  log::start("supervisor");
  return broker::supervise({.settings = settings, .on_forwarding = [&] {
                              log::info("ready, serving {}", settings.directory);
                            }});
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
