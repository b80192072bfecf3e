#pragma once

#include <memory>

#include "base/result.hpp"
#include "base/types.hpp"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace xb::jit {

// The runtime's bitcode, with no function body read yet. A program is lifted into it, so each
// serves one compilation.
class RuntimeModule {
 public:
  static Result<RuntimeModule> open();
  RuntimeModule(RuntimeModule&&) noexcept;
  ~RuntimeModule();

  [[nodiscard]] llvm::Module& module() const { return *module_; }

 private:
  RuntimeModule();

  std::unique_ptr<llvm::LLVMContext> context_;
  std::unique_ptr<llvm::Module> module_;
};

}  // namespace xb::jit
