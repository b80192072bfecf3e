// xdp-broker-launcher COMMAND...: the entry point of a container. See protocol/launcher.hpp.

#include <cstdio>
#include <thread>

#include "base/channel.hpp"
#include "protocol/launcher.hpp"
#include "shim/execute.hpp"
#include "shim/filter.hpp"
#include "shim/rules.hpp"

namespace xb::shim {
namespace {

Result<Fd> install_filter_once_alone() {
  constexpr int kAttempts = 5000;
  for (int attempt = 1;; ++attempt) {
    Result<Fd> listener = install_filter({.traps_other_architectures = true});
    if (listener || listener.error().code != EBUSY || attempt == kAttempts) return listener;
    // This waits until the runtime's listener has closed, or asks again that it be.
    const Fd unused(static_cast<int>(::syscall(protocol::kHelloCall)));
    if (unused || errno != ENOSYS) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

Result<> swap_filter() {
  if (is_under_broker()) return {};
  const std::vector<Fd> fillers = skip_trap_windows();
  Fd socket(static_cast<int>(TEMP_FAILURE_RETRY(::syscall(protocol::kHelloCall))));
  if (!socket && errno == EALREADY) return {};
  if (!socket) {
    return fail(errno,
                "no broker serves this container; start `xdp-broker serve` on the host, and use "
                "`xdp-broker oci-patch` or the profile from `xdp-broker seccomp-profile`");
  }
  const Channel broker(std::move(socket));
  TRY(broker.send(share(TRY(install_filter_once_alone()))));
  TRY(broker.await());
  return {};
}

}  // namespace
}  // namespace xb::shim

int main(int argc, char** argv) {
  const xb::Result<> ready = argc > 1 ? xb::shim::swap_filter()
                                      : xb::fail(EINVAL, "usage: xdp-broker-launcher COMMAND...");
  if (ready) xb::shim::become(argv + 1);
  std::fprintf(stderr, "xdp-broker: %s\n", ready.error().text().c_str());
  return xb::shim::kExitLaunchFailed;
}
