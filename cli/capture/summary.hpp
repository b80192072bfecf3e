#pragma once

#include <string>

#include "base/bytes.hpp"

namespace xb::cli {

// Who sent a frame to whom, as in "UDP 10.0.0.2:4000 > 10.0.0.1:53". The frame may be cut short.
std::string summarise_frame(ByteView frame);

}  // namespace xb::cli
