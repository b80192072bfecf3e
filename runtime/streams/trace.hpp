#pragma once

#include <string_view>

#include "runtime/execution.hpp"

namespace xb::runtime {

// Hands a line of trace_printk to the broker. It is lost if the trace ring is full.
void write_trace(Execution& execution, std::string_view text);

}  // namespace xb::runtime
