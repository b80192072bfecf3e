#pragma once

#include "base/wire.hpp"
#include "protocol/source_ir.hpp"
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
  // If there is one, it is compiled in place of the instructions.
  std::optional<SourceIr> source;
  XB_WIRE_FIELDS(name, context, instructions, maps, kfuncs, replaced_functions, source)
};

// The optimisations that can be switched off, to measure what each is worth.
struct Levers {
  bool inline_helpers = true;
  bool inline_functions = true;
  bool constant_shapes = true;
  bool inner_templates = true;
  bool split_stack = true;
  bool alias_information = true;
  bool merge_accesses = true;
  bool forward_stores = true;
  bool burst_loop = true;
  bool host_cpu = true;
};

// How hard the optimiser tries. The jit lowers it by itself for large programs.
enum class Effort : u8 { full, reduced, minimal };

struct CompileRequest {
  CompileJob job;
  Levers levers;
  Effort effort = Effort::full;
  // The process that compiles is killed once it has used this much CPU time.
  u32 budget_seconds = 0;
  bool wants_listing = false;
  XB_WIRE_FIELDS(job, levers, effort, budget_seconds, wants_listing)
};

// The compiled program, for a person to read.
struct Listing {
  std::string ir;
  std::string assembly;
  XB_WIRE_FIELDS(ir, assembly)
};

struct Compiled {
  Bytes object;  // See protocol/native_object.hpp.
  Listing listing;
  XB_WIRE_FIELDS(object, listing)
};

// All that the jit reads from its own channel, kJitChannelFd. It forks a process that reads one
// CompileRequest from `channel` and answers with Compiled.
struct StartCompiling {
  SharedFd channel;
  XB_WIRE_FIELDS(channel)
};

constexpr int kJitChannelFd = 3;

}  // namespace xb::protocol
