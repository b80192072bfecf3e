#include "jit/lift/conventions.hpp"

#include <llvm/IR/Module.h>

#include "jit/ir.hpp"
#include "jit/lift/markers.hpp"
#include "jit/lift/storage.hpp"

namespace xb::jit {

llvm::CallInst* call_with_execution(llvm::IRBuilder<>& builder, llvm::FunctionCallee callee,
                                    llvm::ArrayRef<llvm::Value*> arguments) {
  std::vector<llvm::Value*> converted;
  for (llvm::Type* type : callee.getFunctionType()->params()) {
    const size_t position = converted.size();
    llvm::Value* value = position == 0 ? builder.GetInsertBlock()->getParent()->getArg(0)
                         : position <= arguments.size() ? arguments[position - 1]
                                                        : builder.getInt64(0);
    converted.push_back(coerce(builder, value, type));
  }
  return builder.CreateCall(callee, converted);
}

llvm::CallInst* continue_in_program(llvm::IRBuilder<>& builder, llvm::FunctionType* type,
                                    llvm::Value* code, llvm::Value* context) {
  // A program reads no argument but its context, so the other registers need not be set.
  std::vector<llvm::Value*> arguments(type->getNumParams() - 1,
                                      llvm::UndefValue::get(builder.getInt64Ty()));
  arguments[0] = context;
  llvm::CallInst* call =
      call_with_execution(builder, {type, coerce(builder, code, type->getPointerTo())}, arguments);
  call->setTailCall();
  return call;
}

llvm::Function* export_function(llvm::Function& body, llvm::FunctionType* type,
                                const llvm::Twine& name) {
  auto* exported =
      llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, name, body.getParent());
  exported->setDSOLocal(true);
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(body.getContext(), "entry", exported));
  std::vector<llvm::Value*> arguments;
  for (const llvm::Argument& parameter : body.args()) {
    arguments.push_back(
        coerce(builder, exported->getArg(parameter.getArgNo()), parameter.getType()));
  }
  builder.CreateRet(coerce(builder, builder.CreateCall(&body, arguments), builder.getInt64Ty()));
  return exported;
}

bool is_map_parameter(const llvm::Argument& parameter) {
  return parameter.getType()->isPointerTy() && parameter.hasAttribute(llvm::Attribute::Alignment);
}

void mark_loop(llvm::IRBuilder<>& builder) {
  llvm::FunctionCallee marker = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      kLoopMarker, builder.getVoidTy(), byte_pointer(builder.getContext()));
  auto* declaration = llvm::cast<llvm::Function>(marker.getCallee());
  declaration->setOnlyAccessesInaccessibleMemory();
  declaration->setDoesNotThrow();
  call_with_execution(builder, marker, {});
}

}  // namespace xb::jit
