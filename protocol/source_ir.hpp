#pragma once

#include "base/wire.hpp"

namespace xb::protocol {

// The LLVM IR that a job's instructions were compiled from, bound to the job's maps. The broker has
// checked its signature.
struct SourceIr {
  struct Global {
    std::string name;
    u32 map = 0;
    std::optional<u32> offset;  // Of a variable in the map's value; none for the map itself.
    XB_WIRE_FIELDS(name, map, offset)
  };

  Bytes bitcode;
  // In the order that they have in the instructions, so the program itself is the first.
  std::vector<std::string> functions;
  std::vector<Global> globals;
  XB_WIRE_FIELDS(bitcode, functions, globals)
};

}  // namespace xb::protocol
