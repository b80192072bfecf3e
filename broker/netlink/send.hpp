#pragma once

#include "broker/calls/call.hpp"

namespace xb::broker {

// Any call that sends on an fd in a window. All but a datagram with a request for XDP is left to
// the kernel, which grants nothing that the client lacks, whatever the bytes have become by then.
Result<Reply> send_in_window(Call& call);

}  // namespace xb::broker
