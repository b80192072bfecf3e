#pragma once

#include "base/wire.hpp"
#include "runtime/helpers/table.hpp"
#include "runtime/maps/map.hpp"

// What the broker asks of xdp-broker-jit.
namespace xb::protocol {

struct CompiledMap {
  runtime::MapShape shape;
  std::optional<runtime::MapShape> inner;  // The template of a map of maps.
  // The value that the verifier took as constant. The program must read it and never the map.
  std::optional<Bytes> constant_contents;
  XB_WIRE_FIELDS(shape, inner, constant_contents)
};

struct Kfunc {
  u32 btf_id = 0;
  std::string name;
  XB_WIRE_FIELDS(btf_id, name)
};

// A verified program. It holds no fd, id or address, so equal jobs give equal objects.
struct CompileJob {
  std::string name;
  runtime::Context context = runtime::Context::xdp;
  // Map loads are BPF_PSEUDO_MAP_IDX or BPF_PSEUDO_MAP_IDX_VALUE, with an index into `maps`.
  // Dead code may hold anything, unknown helpers and kernel symbols included.
  std::vector<bpf_insn> instructions;
  std::vector<CompiledMap> maps;
  std::vector<Kfunc> kfuncs;
  // The first instruction of each function that an extension replaces; 0 is the program itself.
  std::vector<u32> replaced_functions;
  XB_WIRE_FIELDS(name, context, instructions, maps, kfuncs, replaced_functions)
};

}  // namespace xb::protocol
