#pragma once

#include "broker/client/call.hpp"
#include "broker/network/netlink_message.hpp"

// The lines of `run --trace`. These do nothing for a client that is not traced.
namespace xb::broker {

// Before the client gets its reply. `name` is that of the system call, or of the bpf() command.
void trace_call(const Call& call, std::string_view name, const Result<Reply>& outcome);

// The send of an XDP request succeeds whatever becomes of the request, so that gets a line too.
void trace_xdp_request(const Call& call, const NetlinkMessage& request, const Result<>& outcome);

}  // namespace xb::broker
