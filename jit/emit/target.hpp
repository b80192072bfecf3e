#pragma once

#include <memory>
#include <string>

#include "protocol/compile.hpp"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace xb::jit {

// The CPU that code is made for.
class Target {
 public:
  // This host's, or else any x86-64.
  static Result<Target> create(bool host_cpu);
  Target(Target&&) noexcept;
  ~Target();

  [[nodiscard]] llvm::TargetMachine& machine() const { return *machine_; }

  // Tells the optimiser what each function will run on.
  void claim(llvm::Module& module) const;
  // Each of these changes the module as it goes.
  Result<Bytes> emit_object(llvm::Module& module, protocol::Effort effort) const;
  Result<std::string> emit_assembly(llvm::Module& module, protocol::Effort effort) const;

 private:
  explicit Target(llvm::TargetMachine* machine);

  std::unique_ptr<llvm::TargetMachine> machine_;
};

}  // namespace xb::jit
