#include "cli/commands.hpp"
#include "cli/control_client.hpp"

namespace xb::cli {

Result<> restart() {
  // Long enough for the new build to time out, and the old one to come back.
  constexpr int kPatienceMs = 180'000;
  const ControlClient client = TRY(ControlClient::open());
  TRY(client.require_running_supervisor());
  const Result<Done> answer = client.ask(control::Restart{}, kPatienceMs);
  if (answer) return {};
  if (answer.error().code != EPROTO) return fail(answer.error());
  return fail(EPROTO,
              "the running broker is too old to hand over; only `xdp-broker stop`, which detaches "
              "every program, can end it");
}

}  // namespace xb::cli
