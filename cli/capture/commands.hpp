#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"

namespace xb::cli {

struct CaptureOptions {
  std::string interface;
  std::string output;               // Empty prints a line for each frame; "-" is stdout.
  std::vector<std::string> filter;  // The words of a pcap filter.
  unsigned count = 0;               // 0 goes on until a signal.
};

Result<> capture(const CaptureOptions& options);

struct ReplayOptions {
  std::string object;
  std::string input;
  std::string output;
  std::string program;     // Empty is the object's only XDP program.
  char** own_arguments{};  // To start again under a private broker.
};

Result<> replay(const ReplayOptions& options);

}  // namespace xb::cli
