#pragma once

// All that differs for us between Debian 12's LLVM 14 and Debian 13's LLVM 19.

#include <llvm/ADT/StringMap.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Function.h>
#include <llvm/Support/CodeGen.h>
#include <llvm/Transforms/Utils/Cloning.h>

#if LLVM_VERSION_MAJOR == 14
#include <llvm/MC/SubtargetFeature.h>
#include <llvm/Support/Host.h>
#else
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/SubtargetFeature.h>
#endif

namespace xb::versions {

#if LLVM_VERSION_MAJOR == 14

using CodeGenLevel = llvm::CodeGenOpt::Level;
constexpr auto kObjectFile = llvm::CGFT_ObjectFile;
constexpr auto kAssemblyFile = llvm::CGFT_AssemblyFile;
constexpr const char* kInstCombine = "instcombine";

inline llvm::StringMap<bool> host_cpu_features() {
  llvm::StringMap<bool> features;
  llvm::sys::getHostCPUFeatures(features);
  return features;
}

inline void move_body(llvm::Function& from, llvm::Function& to) {
  to.getBasicBlockList().splice(to.end(), from.getBasicBlockList());
}

inline void inline_without_lifetimes(llvm::CallBase& call, llvm::InlineFunctionInfo& info) {
  llvm::InlineFunction(call, info, nullptr, false);
}

#else

using CodeGenLevel = llvm::CodeGenOptLevel;
constexpr auto kObjectFile = llvm::CodeGenFileType::ObjectFile;
constexpr auto kAssemblyFile = llvm::CodeGenFileType::AssemblyFile;
// By its plain name it ends the process if a second round would find more to do.
constexpr const char* kInstCombine = "instcombine<no-verify-fixpoint>";

inline llvm::StringMap<bool> host_cpu_features() { return llvm::sys::getHostCPUFeatures(); }
inline void move_body(llvm::Function& from, llvm::Function& to) { to.splice(to.end(), &from); }

inline void inline_without_lifetimes(llvm::CallBase& call, llvm::InlineFunctionInfo& info) {
  llvm::InlineFunction(call, info, false, nullptr, false);
}

#endif

}  // namespace xb::versions
