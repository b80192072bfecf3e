#include "jit/link/runtime_module.hpp"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

// Defined in embedded_bitcode.s.
extern "C" const char xb_runtime_bitcode[];
extern "C" const xb::u64 xb_runtime_bitcode_size;

namespace xb::jit {

RuntimeModule::RuntimeModule() : context_(std::make_unique<llvm::LLVMContext>()) {}
RuntimeModule::RuntimeModule(RuntimeModule&&) noexcept = default;
RuntimeModule::~RuntimeModule() = default;

Result<RuntimeModule> RuntimeModule::open() {
  RuntimeModule runtime;
  const llvm::MemoryBufferRef bitcode({xb_runtime_bitcode, xb_runtime_bitcode_size}, "runtime");
  auto module = llvm::getLazyBitcodeModule(bitcode, *runtime.context_);
  if (!module) return fail(EIO, "the runtime's bitcode: {}", llvm::toString(module.takeError()));
  runtime.module_ = std::move(*module);
  return runtime;
}

}  // namespace xb::jit
