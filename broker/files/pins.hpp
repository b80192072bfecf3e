#pragma once

#include "broker/bpf/request.hpp"

namespace xb::broker {

Result<Reply> pin_object(Request& request);
Result<Reply> get_pinned_object(Request& request);

}  // namespace xb::broker
