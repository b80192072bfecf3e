#pragma once

#include <llvm/IR/IRBuilder.h>

#include <map>

#include "jit/analyse/analysis.hpp"
#include "jit/analyse/map_shapes.hpp"

namespace xb::jit {

// All that a lifted program names outside itself: maps, helpers and extensions.
class Symbols {
 public:
  Symbols(llvm::Module& module, const protocol::CompileJob& job, const protocol::Levers& levers);

  // Of a runtime::Function.
  [[nodiscard]] llvm::FunctionType* function_type() const { return function_type_; }

  // A constant runtime::Map.
  llvm::Constant* map_descriptor(u32 map);
  llvm::Constant* map_memory(u32 map);
  llvm::Constant* extension_cell(u32 nth);

  // From the bitcode, or else declared as a native function.
  llvm::Function* runtime_function(const char* symbol);
  // These two give null if we do not implement it.
  [[nodiscard]] const runtime::Helper* row_of(const Instruction& call) const;
  llvm::Function* helper(const Instruction& call);
  std::optional<Signature> signature(const Instruction& call);
  // A copy of `helper` that takes `shape` for granted. Its argument number `map` must be a map.
  Result<llvm::Function*> specialised(llvm::Function& helper, u32 map, const CommonShape& shape);

 private:
  llvm::Constant* relocation(const std::string& name);
  llvm::Constant* define_constant(const std::string& name, llvm::Constant* contents);

  llvm::Module& module_;
  const protocol::CompileJob& job_;
  const protocol::Levers& levers_;
  llvm::IRBuilder<> types_;
  llvm::FunctionType* function_type_;
  std::vector<llvm::Constant*> descriptors_;
  std::vector<llvm::Constant*> memories_;
  std::map<std::pair<llvm::Function*, CommonShape>, llvm::Function*> specialised_;
};

}  // namespace xb::jit
