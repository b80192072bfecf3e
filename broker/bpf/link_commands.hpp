#pragma once

#include "broker/bpf/request.hpp"

namespace xb::broker {

class Link;

Result<Reply> create_link(Request& request);
Result<Reply> open_raw_tracepoint(Request& request);
Result<Reply> update_link(Request& request);
Result<Reply> detach_link(Request& request);
Result<Reply> get_link_info(Request& request, const Link& link);

}  // namespace xb::broker
