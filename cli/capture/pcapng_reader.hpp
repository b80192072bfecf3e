#pragma once

#include "cli/capture/capture_file.hpp"

namespace xb::cli {

// libpcap refuses a file whose interfaces differ in snap length or link type, or whose sections
// differ in byte order. dumpcap, mergecap and `cat` make such files.
FrameReader read_pcapng(File file, std::string path);

}  // namespace xb::cli
