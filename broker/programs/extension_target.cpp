#include "broker/programs/extension_target.hpp"

#include <bpf/btf.h>

#include <algorithm>

#include "broker/common/btf_types.hpp"

namespace xb::broker {
namespace {

// A function in BTF that the kernel has checked.
class BtfFunction {
 public:
  static Result<BtfFunction> find(const Btf& btf, u32 id) {
    const btf_type* type = btf.types() != nullptr ? ::btf__type_by_id(btf.types(), id) : nullptr;
    if (type == nullptr || !btf_is_func(type)) {
      return fail(EINVAL, "attach_btf_id {} is invalid", id);
    }
    return BtfFunction(btf.types(), type);
  }

  [[nodiscard]] std::string_view name() const { return btf_name_of(types_, function_); }
  [[nodiscard]] bool is_global() const { return btf_vlen(function_) == BTF_FUNC_GLOBAL; }
  [[nodiscard]] u16 argument_count() const { return btf_vlen(prototype_); }
  [[nodiscard]] u32 result_kind() const { return underlying_type(types_, prototype_->type)->info; }

  [[nodiscard]] bool takes_xdp_context_alone() const {
    if (argument_count() != 1) return false;
    const btf_type* argument = underlying_type(types_, btf_params(prototype_)->type);
    if (!btf_is_ptr(argument)) return false;
    const btf_type* pointee = underlying_type(types_, argument->type);
    return btf_is_struct(pointee) && btf_name_of(types_, pointee) == "xdp_md";
  }

 private:
  BtfFunction(const btf* types, const btf_type* function)
      : types_(types), function_(function), prototype_(::btf__type_by_id(types, function->type)) {}

  const btf* types_;
  const btf_type* function_;
  const btf_type* prototype_;
};

Result<> check_signatures(const BtfFunction& extension, const BtfFunction& replaced) {
  for (const BtfFunction& function : {extension, replaced}) {
    if (!function.is_global())
      return fail(EINVAL, "{}() is not a global function", function.name());
  }
  if (extension.argument_count() != replaced.argument_count()) {
    return fail(EINVAL, "{}() has {} args while {}() has {} args", extension.name(),
                extension.argument_count(), replaced.name(), replaced.argument_count());
  }
  if (extension.result_kind() != replaced.result_kind()) {
    return fail(EINVAL, "Return type of {}() doesn't match that of {}()", extension.name(),
                replaced.name());
  }
  if (!replaced.takes_xdp_context_alone()) {
    return fail(EOPNOTSUPP, "xdp-broker replaces only functions of one struct xdp_md *, not {}()",
                replaced.name());
  }
  if (!extension.takes_xdp_context_alone()) {
    return fail(EINVAL, "arg0 in {}() is not a pointer to context", extension.name());
  }
  return {};
}

}  // namespace

Result<u32> find_replaceable_function(const Program& target, u32 btf_id, const Btf* extension_btf,
                                      std::span<const bpf_func_info> extension_functions) {
  if (btf_id == 0) return fail(EINVAL, "Tracing programs must provide btf_id");
  if (!target.btf()) return fail(EINVAL, "the target program has no BTF");
  const BtfFunction replaced = TRY(BtfFunction::find(*target.btf(), btf_id));
  const auto& functions = target.record().functions;
  const auto found =
      std::find_if(functions.begin(), functions.end(),
                   [&](const bpf_func_info& info) { return info.type_id == btf_id; });
  if (found == functions.end()) return fail(EINVAL, "Subprog {} doesn't exist", replaced.name());
  if (target.type() == BPF_PROG_TYPE_EXT) return fail(EINVAL, "Cannot recursively attach");
  if (target.type() != BPF_PROG_TYPE_XDP) {
    return fail(EOPNOTSUPP, "xdp-broker extends only XDP programs, and '{}' is of type {}",
                target.name(), program_type_name(target.type()));
  }
  if (extension_btf == nullptr || extension_functions.empty()) {
    return fail(EINVAL, "Program extension requires BTF");
  }
  TRY(check_signatures(TRY(BtfFunction::find(*extension_btf, extension_functions[0].type_id)),
                       replaced));
  return found->insn_off;
}

}  // namespace xb::broker
