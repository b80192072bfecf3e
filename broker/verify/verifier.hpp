#pragma once

#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/wire.hpp"
#include "broker/maps/description.hpp"
#include "runtime/maps/map.hpp"

namespace xb::broker {

struct ProgramDescription {
  u32 type = 0;
  u32 expected_attach_type = 0;
  u32 flags = 0;
  u32 kernel_version = 0;
  u32 attach_btf_id = 0;
  std::string name;
  std::string license;
  // Map loads are BPF_PSEUDO_MAP_IDX or BPF_PSEUDO_MAP_IDX_VALUE, with an index into `maps`.
  std::vector<bpf_insn> instructions;
  std::vector<MapDescription> maps;
  BtfBlob btf;
  std::vector<bpf_func_info> functions;
  std::vector<bpf_line_info> lines;
  // The kernel's program that it traces or extends, or the module's BTF that has `attach_btf_id`.
  SharedFd attach_target;
  // By the offset in a kfunc's call; null where none names it.
  std::vector<SharedFd> module_btfs;
};

struct LogRequest {
  u32 level = 0;
  u32 size = 0;  // 0 asks for the true size alone.
};

struct Verdict {
  static Verdict refusal(const Error& error) {
    const std::string log = error.text() + "\n";
    return {.error = error.code, .log = log, .log_true_size = static_cast<u32>(log.size() + 1)};
  }

  int error = 0;  // 0 accepts.
  std::string log;
  u32 log_true_size = 0;
  u32 verified_instructions = 0;
};

// Judges what clients load, with the capabilities (a mask) that they have.
class Verifier {
 public:
  virtual ~Verifier() = default;

  virtual Verdict check_btf(ByteView blob, const LogRequest& log, u64 capabilities) = 0;
  virtual Verdict check_program(const ProgramDescription& program, const LogRequest& log,
                                u64 capabilities) = 0;
  // The first of the instructions at `sites` (calls and 64-bit loads) that the verifier reaches,
  // with constants folded. Fails if the program is refused before it reaches any.
  virtual Result<std::optional<u32>> first_reached(const ProgramDescription& program,
                                                   std::span<const u32> sites,
                                                   u64 capabilities) = 0;
  // The name of a kfunc or variable by its id in the kernel's BTF; empty if there is none.
  virtual std::string kernel_symbol_name(u32 btf_id) = 0;
  // For the map types that only the kernel's programs use, whose rules we do not know.
  virtual Result<> check_map(const MapDescription& map, u64 capabilities) = 0;
};

}  // namespace xb::broker
