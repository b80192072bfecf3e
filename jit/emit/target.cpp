#include "jit/emit/target.hpp"

#include <llvm/CodeGen/Passes.h>
#include <llvm/CodeGen/RegAllocRegistry.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include "base/versions/llvm.hpp"
#include "jit/emit/immediates.hpp"

namespace xb::jit {
namespace {

constexpr const char* kBaselineCpu = "x86-64";
constexpr size_t kLongestBlock = 400;

std::string host_features() {
  llvm::SubtargetFeatures features;
  for (const auto& feature : versions::host_cpu_features())
    features.AddFeature(feature.first(), feature.second);
  return features.getString();
}

// A CPU that is newer than LLVM has no name there, yet its features are all known.
llvm::StringRef host_cpu_name() {
  const llvm::StringRef name = llvm::sys::getHostCPUName();
  return name == "generic" ? kBaselineCpu : name;
}

void set_option(llvm::StringRef name, bool value) {
  // LLVM offers these only as command-line options.
  llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name);
  if (option == nullptr) return;
  option->reset();
  option->addOccurrence(0, name, value ? "true" : "false");
}

// Each pass that is left out takes quadratic time on a large function.
void choose_passes(llvm::TargetMachine& machine, protocol::Effort effort) {
  const bool full = effort == protocol::Effort::full;
  const bool minimal = effort == protocol::Effort::minimal;
  machine.setOptLevel(minimal ? versions::CodeGenLevel::None : versions::CodeGenLevel::Default);
  machine.setFastISel(minimal);
  set_option("disable-x86-domain-reassignment", true);
  set_option("enable-misched", false);
  set_option("disable-post-ra", true);
  set_option("disable-cgp-branch-opts", true);  // It would undo split_long_blocks().
  set_option("disable-machine-sink", !full);
  set_option("disable-machine-cse", !full);
  llvm::RegisterRegAlloc::FunctionPassCtor allocator = llvm::createBasicRegisterAllocator;
  if (full) allocator = llvm::createGreedyRegisterAllocator;
  if (minimal) allocator = llvm::createFastRegisterAllocator;
  llvm::RegisterRegAlloc::setDefault(allocator);
}

// Selecting and scheduling instructions takes time quadratic in a block's length.
void split_long_blocks(llvm::Function& function) {
  for (llvm::BasicBlock& block : llvm::make_early_inc_range(function)) {
    size_t length = 0;
    // Backwards, because a split moves all that follows it.
    for (llvm::Instruction* at = block.getTerminator(); at != nullptr;) {
      llvm::Instruction* before = at->getPrevNode();
      if (llvm::isa<llvm::PHINode, llvm::AllocaInst>(at)) break;
      if (++length % kLongestBlock == 0) block.splitBasicBlock(at);
      at = before;
    }
  }
}

Result<std::string> generate(llvm::TargetMachine& machine, llvm::Module& module,
                             protocol::Effort effort, llvm::CodeGenFileType type) {
  llvm::for_each(module, split_long_blocks);
  if (effort == protocol::Effort::full) llvm::for_each(module, use_immediate_relocations);
  choose_passes(machine, effort);
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type)) {
    return fail(ENOSYS, "LLVM cannot generate code for this CPU");
  }
  passes.run(module);
  return std::string(output);
}

}  // namespace

Target::Target(llvm::TargetMachine* machine) : machine_(machine) {}
Target::Target(Target&&) noexcept = default;
Target::~Target() = default;

Result<Target> Target::create(bool host_cpu) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();  // For the runtime's inline assembly.
  const std::string triple = llvm::sys::getProcessTriple();
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) return fail(ENOSYS, "LLVM: {}", error);
  return Target(target->createTargetMachine(triple, host_cpu ? host_cpu_name() : kBaselineCpu,
                                            host_cpu ? host_features() : "", {}, llvm::Reloc::PIC_,
                                            llvm::CodeModel::Small));
}

void Target::claim(llvm::Module& module) const {
  module.setRtLibUseGOT();
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) {
      // Calls go through the GOT, so the loader needs no stubs.
      if (!function.isIntrinsic()) function.addFnAttr(llvm::Attribute::NonLazyBind);
      continue;
    }
    if (machine_->getTargetCPU() == kBaselineCpu) function.addFnAttr("tune-cpu", "generic");
    // Wider vectors lower the clock of some CPUs, for everything that runs on the core.
    function.addFnAttr("prefer-vector-width", "256");
    function.addFnAttr("min-legal-vector-width", "0");
  }
}

Result<Bytes> Target::emit_object(llvm::Module& module, protocol::Effort effort) const {
  const std::string object = TRY(generate(*machine_, module, effort, versions::kObjectFile));
  return Bytes(object.begin(), object.end());
}

Result<std::string> Target::emit_assembly(llvm::Module& module, protocol::Effort effort) const {
  return generate(*machine_, module, effort, versions::kAssemblyFile);
}

}  // namespace xb::jit
