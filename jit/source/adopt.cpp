#include "jit/source/adopt.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>

#include "base/versions/llvm.hpp"
#include "jit/analyse/cycles.hpp"
#include "jit/ir.hpp"
#include "jit/lift/conventions.hpp"
#include "jit/source/bind_calls.hpp"
#include "jit/source/semantics.hpp"
#include "protocol/native_object.hpp"

namespace xb::jit {
namespace {

// x86-64 aligns a 128-bit integer less strictly than BPF does.
Result<> check_layouts_agree(const llvm::Module& source, const llvm::DataLayout& ours) {
  for (llvm::StructType* type : source.getIdentifiedStructTypes()) {
    if (type->isOpaque()) continue;
    const llvm::StructLayout* here = ours.getStructLayout(type);
    const llvm::StructLayout* there = source.getDataLayout().getStructLayout(type);
    if (here->getSizeInBytes() != there->getSizeInBytes() ||
        here->getMemberOffsets() != there->getMemberOffsets()) {
      return fail(EOPNOTSUPP, "{} has another layout on this CPU", type->getName().str());
    }
  }
  return {};
}

class Adopter {
 public:
  Adopter(std::unique_ptr<llvm::Module> source, const protocol::CompileJob& job,
          const protocol::Levers& levers, llvm::Module& module)
      : source_(std::move(source)), job_(job), module_(module), symbols_(module, job, levers) {}

  // After a failure, moved code may still refer to what goes with the source.
  ~Adopter() {
    for (llvm::GlobalValue& global : source_->global_values()) {
      global.replaceAllUsesWith(llvm::UndefValue::get(global.getType()));
    }
  }

  Result<> adopt(bool may_be_cancelled) {
    TRY(check_layouts_agree(*source_, module_.getDataLayout()));
    for (const std::string& name : job_.source->functions) TRY(move_function(name));
    // The other programs of the object.
    for (llvm::Function& function : *source_) function.deleteBody();
    for (const protocol::SourceIr::Global& global : job_.source->globals) TRY(bind_global(global));
    for (const auto& [original, function] : moved_) {
      TRY(keep_bpf_semantics(*function));
      TRY(bind_calls(*function, {moved_, symbols_, job_.context, may_be_cancelled}));
      mark_loops(*function);
    }
    TRY(export_functions());
    return move_leftovers();
  }

 private:
  // The new function takes the Execution first, as a lifted one does.
  Result<> move_function(const std::string& name) {
    llvm::Function* original = source_->getFunction(name);
    if (original == nullptr || original->isDeclaration()) {
      return fail(EOPNOTSUPP, "the IR lacks function {}", name);
    }
    std::vector<llvm::Type*> parameters = original->getFunctionType()->params();
    parameters.insert(parameters.begin(), byte_pointer(module_.getContext()));
    llvm::Function* function = llvm::Function::Create(
        llvm::FunctionType::get(original->getReturnType(), parameters, false),
        llvm::GlobalValue::InternalLinkage, "function." + name, module_);
    versions::move_body(*original, *function);
    for (llvm::Argument& argument : original->args()) {
      argument.replaceAllUsesWith(function->getArg(argument.getArgNo() + 1));
    }
    moved_.insert({original, function});
    return {};
  }

  Result<> bind_global(const protocol::SourceIr::Global& global) {
    llvm::GlobalVariable* variable = source_->getGlobalVariable(global.name, true);
    if (variable == nullptr) return {};
    if (global.map >= job_.maps.size()) return fail(EINVAL, "{} has no map", global.name);
    llvm::IRBuilder<> types(module_.getContext());
    llvm::Constant* address =
        global.offset ? llvm::ConstantExpr::getGetElementPtr(types.getInt8Ty(),
                                                             symbols_.map_memory(global.map),
                                                             types.getInt64(*global.offset))
                      : symbols_.map_descriptor(global.map);
    variable->replaceAllUsesWith(llvm::ConstantExpr::getBitCast(address, variable->getType()));
    variable->eraseFromParent();
    return {};
  }

  // Direct calls are bound by now, so a function that is still used is a callback.
  Result<> export_functions() {
    drop_definitions_of_variables();
    u32 index = 0;
    for (const auto& [original, function] : moved_) {
      const bool is_entry = index == 0;
      const std::string callback_name = protocol::kCallbackPrefix + std::to_string(index++);
      original->removeDeadConstantUsers();
      if (!is_entry && original->use_empty()) continue;
      if (function->getReturnType()->isVoidTy()) {
        return fail(EOPNOTSUPP, "{} returns nothing", original->getName().str());
      }
      llvm::Function* exported = export_function(*function, symbols_.function_type(),
                                                 is_entry ? protocol::kEntrySymbol : callback_name);
      original->replaceAllUsesWith(llvm::ConstantExpr::getBitCast(exported, original->getType()));
    }
    return {};
  }

  // Such as llvm.compiler.used, and program arrays that list their programs.
  void drop_definitions_of_variables() {
    for (llvm::GlobalVariable& variable : source_->globals()) {
      if (!variable.hasInitializer()) continue;
      if (!variable.isConstant() || variable.getInitializer()->needsRelocation()) {
        variable.setInitializer(nullptr);
      }
    }
  }

  // Intrinsics, and constants that have no symbol in the object.
  Result<> move_leftovers() {
    for (llvm::GlobalObject& global : source_->global_objects()) {
      global.removeDeadConstantUsers();
      if (global.use_empty()) continue;
      auto* function = llvm::dyn_cast<llvm::Function>(&global);
      auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&global);
      if (function != nullptr && function->isIntrinsic() && !function->isTargetIntrinsic()) {
        global.replaceAllUsesWith(
            module_.getOrInsertFunction(global.getName(), function->getFunctionType()).getCallee());
      } else if (variable != nullptr && variable->hasInitializer()) {
        auto* copy = new llvm::GlobalVariable(module_, variable->getValueType(), true,
                                              llvm::GlobalValue::InternalLinkage,
                                              variable->getInitializer(), "constant");
        global.replaceAllUsesWith(copy);
      } else {
        return fail(EOPNOTSUPP, "the IR uses {}, which nothing binds", global.getName().str());
      }
    }
    return {};
  }

  std::unique_ptr<llvm::Module> source_;
  const protocol::CompileJob& job_;
  llvm::Module& module_;
  Symbols symbols_;
  MovedFunctions moved_;
};

}  // namespace

Result<> adopt_source(const Program& program, const protocol::CompileJob& job,
                      const protocol::Levers& levers, llvm::Module& module) {
  const Cycles cycles = find_cycles(program);
  if (llvm::is_contained(cycles.functions, true)) return fail(EOPNOTSUPP, "it is recursive");
  const Bytes& bitcode = job.source->bitcode;
  const llvm::StringRef text(reinterpret_cast<const char*>(bitcode.data()), bitcode.size());
  auto source = llvm::parseBitcodeFile({text, job.name}, module.getContext());
  if (!source) return fail(ENOEXEC, "the source IR: {}", llvm::toString(source.takeError()));
  return Adopter(std::move(*source), job, levers, module).adopt(cycles.any());
}

}  // namespace xb::jit
