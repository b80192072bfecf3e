#pragma once

#include "base/result.hpp"

namespace xb::broker {

// The broker process, as the supervisor starts it.
[[noreturn]] void run_broker();

// The process that follows the last broker. See supervision::WindUp.
Result<> wind_up();

}  // namespace xb::broker
