#pragma once

#include "protocol/objects.hpp"
#include "protocol/ports.hpp"
#include "protocol/supervisor.hpp"
#include "protocol/test_run.hpp"

// The broker sends one request at a time, and the dataplane answers each.
namespace xb::protocol {

using DataplaneRequest =
    std::variant<ObjectRequest, TestRun, PortRequest, SetLogLevel, StartTimers>;

}  // namespace xb::protocol
