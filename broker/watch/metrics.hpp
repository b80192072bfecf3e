#pragma once

#include <string>

#include "broker/watch/status.hpp"

namespace xb::broker {

// The JSON of `status`, in Prometheus's text format. docs/commands.md lists the metrics.
std::string format_metrics(const std::string& status_json);

// Answers one HTTP request, which should be "GET /metrics".
void answer_scrape(Fd connection, const std::function<std::string()>& status_json);

// So many threads should run serve_metrics(). Anyone who can reach the port may keep one busy.
constexpr int kMaxScrapes = 4;
[[noreturn]] void serve_metrics(const Status& status, const SharedFd& listening);

}  // namespace xb::broker
