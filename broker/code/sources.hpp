#pragma once

#include "broker/code/code_source.hpp"
#include "broker/store/store.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {

// Prefers a program's signed source IR, and falls back to its bytecode.
class SourceIrFirst final : public CodeSource {
 public:
  explicit SourceIrFirst(CodeSource& next) : next_(next) {}
  Result<NativeCode> code_for(CodeOrder order) override;

 private:
  CodeSource& next_;
};

// Prefers what a trusted store has. If the store signs, all that `next` gives goes into it.
class StoreFirst final : public CodeSource {
 public:
  StoreFirst(const Store& store, CodeSource& next) : store_(store), next_(next) {}
  Result<NativeCode> code_for(CodeOrder order) override;
  // Puts the job's code in a store that signs, whether or not it ever runs here.
  Result<> store_ahead(protocol::CompileJob job);

 private:
  const Store& store_;
  CodeSource& next_;
};

// Charges the time that `next` takes to the order's tenant.
class WithinQuota final : public CodeSource {
 public:
  WithinQuota(Tenants& tenants, CodeSource& next) : tenants_(tenants), next_(next) {}
  Result<NativeCode> code_for(CodeOrder order) override;

 private:
  Tenants& tenants_;
  CodeSource& next_;
};

}  // namespace xb::broker
