#include <sys/prctl.h>

#include "base/log.hpp"
#include "base/process/privileges.hpp"
#include "jit/server.hpp"
#include "protocol/build.hpp"
#include "protocol/compile.hpp"

// Started by the broker, with their channel at kJitChannelFd.
int main(int argc, char** argv) {
  using namespace xb;
  if (protocol::print_build_if_asked(argc, argv)) return 0;
  ::prctl(PR_SET_NAME, "xdp-broker-jit");  // It is run by its fd.
  log::start("jit");
  const Channel broker{Fd(protocol::kJitChannelFd)};
  const Result<> served =
      protocol::require_same_build(broker).and_then(drop_privileges).and_then([&] {
        return jit::serve(broker);
      });
  if (!served) log::error("{}", served.error().text());
  return served ? 0 : 1;
}
