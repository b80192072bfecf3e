#pragma once

#include "broker/bpf/request.hpp"

namespace xb::broker {

// BPF_PROG_TEST_RUN. The dataplane runs the program, as the CPU that the caller is on.
Result<Reply> test_run_program(Request& request);

}  // namespace xb::broker
