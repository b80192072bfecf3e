#pragma once

#include "base/result.hpp"

namespace xb::broker {

// The broker process, as the supervisor starts it. Returns only on failure.
Result<> run_broker();

}  // namespace xb::broker
