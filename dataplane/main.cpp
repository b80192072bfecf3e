#include <sys/prctl.h>
#include <sys/socket.h>
#include <sysexits.h>

#include <csignal>

#include "base/log.hpp"
#include "base/process/confinement.hpp"
#include "base/process/privileges.hpp"
#include "base/process/process.hpp"
#include "dataplane/control_loop.hpp"
#include "dataplane/timers/timer_thread.hpp"
#include "protocol/build.hpp"
#include "protocol/supervised.hpp"

namespace xb::dataplane {
namespace {

[[noreturn]] void run() {
  protocol::Supervised supervisor;
  const auto require = [&](const Result<>& result, int status) {
    if (!result) supervisor.give_up(result.error(), status);
  };
  require(forbid_new_privileges(), EX_SOFTWARE);
  require(supervisor.enrol(), protocol::kExitBadSettings);
  const auto settings = supervisor.channel().receive<protocol::Settings>();
  if (!settings) supervisor.give_up(settings.error(), EX_SOFTWARE);
  if (settings->log_level) log::set_level(*settings->log_level);

  static runtime::Objects objects;
  runtime::Host host;
  CpuSlots slots(objects, host);
  ObjectStore store(objects, host, slots);
  PortTable ports(slots, store);
  require(ports.start(*settings), protocol::kExitBadSettings);
  require(drop_privileges(), protocol::kExitBadSettings);
  require(confine({.drive_devices = !settings->ports.empty(), .ask_for_cookies = true}),
          protocol::kExitBadSettings);

  TestRunner test_runner(slots, store);
  TimerThread timers(slots, store, objects, host);
  require(ControlLoop(store, test_runner, ports, timers).run(supervisor.channel()), EX_SOFTWARE);
  // No program may be cut short, since a successor goes on with its maps.
  ports.finish();
  timers.finish();
  ::shutdown(supervisor.channel().fd(), SHUT_RDWR);  // Exiting takes longer.
  ::_exit(EX_OK);
}

}  // namespace
}  // namespace xb::dataplane

int main(int argc, char** argv) {
  if (xb::protocol::print_build_if_asked(argc, argv)) return 0;
  xb::end_with_parent();
  ::prctl(PR_SET_NAME, "xdp-broker-dataplane");  // It is run by its fd.
  xb::log::start("dataplane");
  std::signal(SIGPIPE, SIG_IGN);
  xb::dataplane::run();
}
