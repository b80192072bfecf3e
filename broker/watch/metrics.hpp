#pragma once

#include <string>

#include "broker/watch/status.hpp"

namespace xb::broker {

// The JSON of `status`, in Prometheus's text format. docs/commands.md lists the metrics.
std::string format_metrics(const std::string& status_json);

// Answers HTTP's "GET /metrics" for ever.
void serve_metrics(const Status& status, const SharedFd& listening);

}  // namespace xb::broker
