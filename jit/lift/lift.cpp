#include "jit/lift/lift.hpp"

#include <llvm/IR/Module.h>

#include "jit/ir.hpp"
#include "jit/lift/conventions.hpp"
#include "jit/lift/function_lifter.hpp"
#include "protocol/native_object.hpp"

namespace xb::jit {
namespace {

llvm::Function* declare_function(const Analysis& analysis, u32 index, llvm::Module& module) {
  const Program& program = analysis.program();
  const u32 first_block = program.functions[index].begin;
  const std::optional<State>& entry = analysis.entry_of(first_block);
  if (!entry) return nullptr;
  llvm::IRBuilder<> types(module.getContext());
  std::vector<llvm::Type*> parameters{byte_pointer(types.getContext())};
  for (u8 argument = 1; argument <= kArgumentCount; ++argument) {
    parameters.push_back(type_for(types, entry->registers[argument]));
  }
  return llvm::Function::Create(
      llvm::FunctionType::get(type_for(types, analysis.result_of(index)), parameters, false),
      llvm::GlobalValue::InternalLinkage,
      "function." + llvm::Twine(program.blocks[first_block].begin), module);
}

void export_callbacks(LiftedProgram& lifted) {
  const Program& program = lifted.analysis.program();
  lifted.callbacks.resize(program.functions.size());
  for (const Instruction& instruction : program.instructions) {
    if (instruction.kind != Kind::load_function) continue;
    const u32 index = program.function_of(instruction.target);
    if (lifted.functions[index] == nullptr || lifted.callbacks[index] != nullptr) continue;
    lifted.callbacks[index] =
        export_function(*lifted.functions[index], lifted.symbols.function_type(),
                        protocol::kCallbackPrefix + llvm::Twine(index));
  }
}

Result<> check_replaced_functions(const Program& program, const protocol::CompileJob& job) {
  for (const u32 first : job.replaced_functions) {
    if (first >= program.instructions.size() ||
        program.blocks[program.functions[program.function_of(first)].begin].begin != first) {
      return fail(EINVAL, "no function starts at instruction {}", first);
    }
  }
  return {};
}

}  // namespace

Result<> lift_program(const Program& program, const protocol::CompileJob& job,
                      const protocol::Levers& levers, llvm::Module& module) {
  TRY(check_replaced_functions(program, job));
  Symbols symbols(module, job, levers);
  const Analysis analysis(program, job,
                          [&](const Instruction& call) { return symbols.signature(call); });
  LiftedProgram lifted{
      .analysis = analysis, .cycles = find_cycles(program), .levers = levers, .symbols = symbols};
  for (u32 index = 0; index < program.functions.size(); ++index) {
    lifted.functions.push_back(declare_function(analysis, index, module));
  }
  export_function(*lifted.functions[0], symbols.function_type(), protocol::kEntrySymbol);
  export_callbacks(lifted);
  for (u32 index = 0; index < program.functions.size(); ++index) {
    if (lifted.functions[index] != nullptr) TRY(FunctionLifter(lifted, index).lift());
  }
  return {};
}

}  // namespace xb::jit
