#pragma once

#include "broker/source_ir/manifest.hpp"
#include "protocol/compile.hpp"

namespace xb::broker {

// Checks that the job is the manifest's function `entry`, with those that it calls, apart from
// relocations; and learns from those which map stands behind each of the IR's globals.
Result<protocol::SourceIr> bind_source_ir(const Manifest& manifest, const std::string& entry,
                                          const protocol::CompileJob& job);

}  // namespace xb::broker
