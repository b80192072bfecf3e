#pragma once

#include "broker/source_ir/manifest.hpp"
#include "cli/cc/object_file.hpp"

struct btf;

namespace xb::cli {

// All of a manifest but its bitcode.
Result<broker::Manifest> describe_object(const ObjectFile& object, const ::btf& types);

}  // namespace xb::cli
