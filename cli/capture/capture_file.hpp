#pragma once

#include <functional>

#include "cli/capture/pcapng.hpp"

namespace xb::cli {

struct RecordedFrame {
  u64 nanoseconds = 0;
  Passage::Frame frame;  // Valid until the next is read.
};

// Gives a file's Ethernet frames in turn, and nothing at its end.
using FrameReader = std::function<Result<std::optional<RecordedFrame>>()>;

// A pcap or pcapng file. "-" is stdin.
Result<FrameReader> open_capture_file(const std::string& path);

}  // namespace xb::cli
