#include <algorithm>

#include "fuzz/target.hpp"
#include "jit/decode/program.hpp"

// Only decoding: the later stages of the compiler take nothing that the verifier has not accepted.
void xb::fuzz::try_bytecode(ByteView input) {
  std::vector<bpf_insn> code(input.size() / sizeof(bpf_insn));
  std::copy_n(input.begin(), code.size() * sizeof(bpf_insn), writable_contents_of(code).begin());
  const Result<jit::Program> program = jit::decode_program(code, 2);
  if (!program) return;
  for (const jit::Block& block : program->blocks) {
    require(block.begin < block.end && block.end <= code.size());
    require(block.function < program->functions.size());
  }
}
