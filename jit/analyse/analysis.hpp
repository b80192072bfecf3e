#pragma once

#include <functional>
#include <set>

#include "jit/analyse/state.hpp"
#include "jit/decode/program.hpp"
#include "protocol/compile.hpp"

namespace xb::jit {

// What the analysis needs to know of a helper or kfunc.
struct Signature {
  u8 arguments = kArgumentCount;
  bool returns_pointer = true;
};

// Empty for a call that we do not implement, which must be dead code.
using SignatureOf = std::function<std::optional<Signature>(const Instruction& call)>;

// Finds where each register may point, across the functions of a verified program. The results
// err on the side of "anything", which costs only speed.
class Analysis {
 public:
  Analysis(const Program& program, const protocol::CompileJob& job, SignatureOf signature_of);

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const protocol::CompileJob& job() const { return job_; }
  [[nodiscard]] std::optional<Signature> signature(const Instruction& call) const {
    return signature_of_(call);
  }

  // Empty for a block that nothing reaches.
  [[nodiscard]] const std::optional<State>& entry_of(u32 block) const { return entries_[block]; }
  [[nodiscard]] const Fact& result_of(u32 function) const { return results_[function]; }

  // Moves `state` past an instruction. Returns false if that traps.
  bool step(const Instruction& instruction, State& state) const;

 private:
  void visit(u32 block);
  void propagate(const Instruction& instruction, const State& state, u32 block);
  void reach(u32 block, const State& state);
  void enter_function(u32 first_instruction, State arguments);
  void note_store(const Instruction& store, const State& state);

  [[nodiscard]] Fact loaded(const Instruction& load, u8 base, const State& state) const;
  [[nodiscard]] Fact helper_result(const Instruction& call, Signature signature,
                                   const State& state) const;

  const Program& program_;
  const protocol::CompileJob& job_;
  SignatureOf signature_of_;
  std::vector<std::optional<State>> entries_;
  std::vector<Fact> results_;
  std::vector<std::set<u32>> calling_blocks_;
  // The pointers that are stored to some stack slot that we cannot name. Any slot may hold them.
  Fact stray_spills_;
  std::set<u32> pending_blocks_;
};

}  // namespace xb::jit
