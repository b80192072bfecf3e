#pragma once

#include "broker/calls/call.hpp"

namespace xb::broker {

// Runs the handler of a trapped call, and sends its reply.
void answer_call(Call& call);

// The same for a call that an earlier broker may have carried out in part.
void answer_interrupted_call(Call& call);

}  // namespace xb::broker
