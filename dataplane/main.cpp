#include <sysexits.h>

#include <csignal>

#include "base/log.hpp"
#include "base/process/confinement.hpp"
#include "base/process/privileges.hpp"
#include "base/process/process.hpp"
#include "dataplane/control_loop.hpp"
#include "dataplane/timers/timer_thread.hpp"
#include "protocol/build.hpp"

namespace xb::dataplane {
namespace {

// Threads are still running, so no destructor may.
void exit_unless(const Result<>& result, int status) {
  if (result) return;
  log::error("{}", result.error().text());
  ::_exit(status);
}

Result<> run(const Channel& supervisor) {
  TRY(forbid_new_privileges());
  exit_unless(protocol::require_same_build(supervisor), protocol::kExitBadSettings);
  const auto settings = TRY(supervisor.receive<protocol::Settings>());
  if (settings.log_level) log::set_level(*settings.log_level);

  static runtime::Objects objects;
  runtime::Host host;
  CpuSlots slots(objects, host);
  ObjectStore store(objects, host, slots);
  PortTable ports(slots, store);
  exit_unless(ports.start(settings), protocol::kExitBadSettings);
  exit_unless(drop_privileges(), protocol::kExitBadSettings);
  exit_unless(confine({.drive_devices = !settings.ports.empty()}), protocol::kExitBadSettings);

  TestRunner test_runner(slots, store);
  const TimerThread timers(slots, store, objects, host);
  exit_unless(ControlLoop(store, test_runner, ports).run(supervisor), EX_SOFTWARE);
  ::_exit(EX_OK);
}

}  // namespace
}  // namespace xb::dataplane

int main() {
  xb::end_with_parent();
  xb::log::start("dataplane");
  std::signal(SIGPIPE, SIG_IGN);
  const xb::Channel supervisor{xb::Fd(xb::protocol::kSupervisorFd)};
  xb::dataplane::exit_unless(xb::dataplane::run(supervisor), EX_SOFTWARE);
}
