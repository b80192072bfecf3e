#pragma once

#include "base/wire.hpp"

namespace xb::protocol {

// Answered with Done at once. The result follows on `channel`; closing that cancels the run.
struct TestRun {
  u32 program_id = 0;
  SharedFd channel;
  XB_WIRE_FIELDS(program_id, channel)
};

}  // namespace xb::protocol
