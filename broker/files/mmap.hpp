#pragma once

#include "broker/calls/call.hpp"

namespace xb::broker {

// Refuses the shared mappings of object fds that the kernel would refuse. The mapping itself is
// always the kernel's work, and nothing rests on this check: a client can get around it, so the
// broker and the dataplane trust no memory that a client has an fd for.
Result<Reply> handle_mmap(Call& call);

}  // namespace xb::broker
