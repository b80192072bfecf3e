#pragma once

#include "broker/calls/call.hpp"

namespace xb::broker {

// Any call that receives on an fd in a window. We receive for the client even what needs no
// rewriting: a call left to the kernel could get a later datagram than the one that we had seen.
Result<Reply> receive_in_window(Call& call);

}  // namespace xb::broker
