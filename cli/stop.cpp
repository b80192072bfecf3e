#include <poll.h>

#include "cli/commands.hpp"
#include "cli/control_client.hpp"

namespace xb::cli {

Result<> stop() {
  constexpr int kEndPatienceMs = 30'000;
  const ControlClient client = TRY(ControlClient::open());
  const SharedFd supervisor = TRY(client.ask<SharedFd>(control::Stop{}));
  pollfd ended{.fd = supervisor->get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(::poll(&ended, 1, kEndPatienceMs)) > 0) return {};
  return fail(ETIMEDOUT, "the interfaces are restored, but the supervisor has not ended; see {}",
              client.directory().log_path());
}

}  // namespace xb::cli
