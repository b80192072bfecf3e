#pragma once

#include "broker/bpf/request.hpp"

namespace xb::broker {

Result<Reply> test_run_program(Request& request);

}  // namespace xb::broker
