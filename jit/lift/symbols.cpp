#include "jit/lift/symbols.hpp"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "jit/ir.hpp"
#include "jit/link/link.hpp"
#include "protocol/native_object.hpp"

namespace xb::jit {
namespace {

using runtime::Map;
using runtime::MapShape;

static_assert(offsetof(Map, memory) == sizeof(MapShape) &&
                  offsetof(Map, seed) == sizeof(MapShape) + 8 &&
                  offsetof(Map, id) == sizeof(MapShape) + 16 &&
                  sizeof(Map) == sizeof(MapShape) + 24,
              "map_descriptor() lays out a runtime::Map");

void fold_shape(llvm::Function& helper, u32 map, const CommonShape& shape) {
  const llvm::DataLayout& layout = helper.getParent()->getDataLayout();
  for (llvm::Instruction& instruction : llvm::instructions(helper)) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    if (load == nullptr || !load->getType()->isIntegerTy(32)) continue;
    llvm::APInt offset(64, 0);
    const llvm::Value* base =
        load->getPointerOperand()->stripAndAccumulateConstantOffsets(layout, offset, true);
    const std::optional<u32> word = shape.word_at(offset.getZExtValue());
    if (base == helper.getArg(map) && word) {
      load->replaceAllUsesWith(llvm::ConstantInt::get(load->getType(), *word));
    }
  }
}

}  // namespace

Symbols::Symbols(llvm::Module& module, const protocol::CompileJob& job,
                 const protocol::Levers& levers)
    : module_(module),
      job_(job),
      levers_(levers),
      types_(module.getContext()),
      descriptors_(job.maps.size()),
      memories_(job.maps.size()) {
  std::vector<llvm::Type*> parameters(1 + kArgumentCount, types_.getInt64Ty());
  parameters[0] = byte_pointer(types_.getContext());
  function_type_ = llvm::FunctionType::get(types_.getInt64Ty(), parameters, false);
}

llvm::Constant* Symbols::map_descriptor(u32 map) {
  if (descriptors_[map] != nullptr) return descriptors_[map];
  std::array<u32, sizeof(MapShape) / sizeof(u32)> shape;
  std::memcpy(shape.data(), &job_.maps[map].shape, sizeof(shape));
  const auto number = [&](const std::string& symbol) {
    return llvm::ConstantExpr::getPtrToInt(relocation(symbol), types_.getInt64Ty());
  };
  llvm::Constant* contents = llvm::ConstantStruct::getAnon({
      llvm::ConstantDataArray::get(module_.getContext(), shape),
      map_memory(map),
      number(protocol::map_seed_symbol(map)),
      number(protocol::map_id_symbol(map)),
  });
  descriptors_[map] = define_constant("map." + std::to_string(map), contents);
  if (!levers_.constant_shapes) {
    llvm::cast<llvm::GlobalVariable>(descriptors_[map]->stripPointerCasts())
        ->setExternallyInitialized(true);
  }
  return descriptors_[map];
}

llvm::Constant* Symbols::map_memory(u32 map) {
  if (memories_[map] != nullptr) return memories_[map];
  if (std::optional<Bytes> contents = job_.maps[map].constant_contents) {
    contents->resize(round_up(contents->size(), 8));
    return memories_[map] =
               define_constant("constants." + std::to_string(map),
                               llvm::ConstantDataArray::get(module_.getContext(), *contents));
  }
  return memories_[map] = relocation(protocol::map_memory_symbol(map));
}

llvm::Constant* Symbols::extension_cell(u32 nth) {
  return relocation(protocol::extension_symbol(nth));
}

// An array of no stated size, so that LLVM assumes nothing of what lies at its address.
llvm::Constant* Symbols::relocation(const std::string& name) {
  llvm::Type* type = llvm::ArrayType::get(types_.getInt8Ty(), 0);
  return llvm::ConstantExpr::getBitCast(module_.getOrInsertGlobal(name, type),
                                        byte_pointer(types_.getContext()));
}

llvm::Constant* Symbols::define_constant(const std::string& name, llvm::Constant* contents) {
  auto* global = new llvm::GlobalVariable(module_, contents->getType(), true,
                                          llvm::GlobalValue::InternalLinkage, contents, name);
  global->setAlignment(llvm::Align(8));
  return llvm::ConstantExpr::getBitCast(global, byte_pointer(types_.getContext()));
}

llvm::Function* Symbols::runtime_function(const char* symbol) {
  if (llvm::Function* function = module_.getFunction(symbol)) return function;
  return llvm::Function::Create(function_type_, llvm::GlobalValue::ExternalLinkage, symbol,
                                module_);
}

const runtime::Helper* Symbols::row_of(const Instruction& call) const {
  const runtime::Helper* row = nullptr;
  if (call.kind == Kind::call_helper) {
    row = runtime::find_helper(call.immediate, job_.context);
  } else if (call.offset == 0) {  // Any other names a kernel module.
    for (const protocol::Kfunc& kfunc : job_.kfuncs) {
      if (kfunc.btf_id == call.immediate) row = runtime::find_kfunc(kfunc.name, job_.context);
    }
  }
  return row;
}

llvm::Function* Symbols::helper(const Instruction& call) {
  const runtime::Helper* row = row_of(call);
  return row != nullptr ? runtime_function(row->symbol(job_.context)) : nullptr;
}

std::optional<Signature> Symbols::signature(const Instruction& call) {
  const llvm::Function* function = helper(call);
  if (function == nullptr) return std::nullopt;
  if (function->getFunctionType() == function_type_ && function->isDeclaration()) {
    return Signature{};
  }
  return Signature{
      .arguments = static_cast<u8>(std::max<size_t>(function->arg_size(), 1) - 1),
      .returns_pointer = function->getReturnType()->isPointerTy(),
  };
}

Result<llvm::Function*> Symbols::specialised(llvm::Function& helper, u32 map,
                                             const CommonShape& shape) {
  llvm::Function*& copy = specialised_[{&helper, shape}];
  if (copy != nullptr) return copy;
  TRY(materialise(helper));
  llvm::ValueToValueMapTy values;
  copy = llvm::CloneFunction(&helper, values);
  fold_shape(*copy, map, shape);
  return copy;
}

}  // namespace xb::jit
