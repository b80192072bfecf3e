#pragma once

#include "broker/client/call.hpp"
#include "broker/peers/dataplane_link.hpp"
#include "protocol/test_run.hpp"

namespace xb::broker {

// Has the dataplane run a job whose program is published. Gives EINTR if the client gets a signal
// or dies meanwhile, as the kernel does, and if the dataplane dies.
Result<protocol::TestOutcome> run_in_dataplane(DataplaneLink& dataplane, Call& call,
                                               const protocol::TestJob& job);

}  // namespace xb::broker
