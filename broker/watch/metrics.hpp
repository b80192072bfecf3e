#pragma once

#include <string>

namespace xb::broker {

// The JSON of `status`, in Prometheus's text format. docs/commands.md lists the metrics.
std::string format_metrics(const std::string& status_json);

}  // namespace xb::broker
