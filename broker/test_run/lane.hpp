#pragma once

#include "broker/calls/call.hpp"
#include "protocol/test_run.hpp"

namespace xb::broker {

// Has the dataplane run a job whose program is published. Gives EINTR if the client gets a signal
// or dies meanwhile, as the kernel does, and if the dataplane dies.
Result<protocol::TestOutcome> run_in_dataplane(Call& call, const protocol::TestJob& job);

}  // namespace xb::broker
