#pragma once

#include <string>

// What people see of the JSON of `status`.
namespace xb::cli {

std::string format_status(const std::string& status_json);

// Frames a second between two reports.
std::string format_rates(const std::string& earlier_json, const std::string& later_json,
                         double seconds);

}  // namespace xb::cli
