#pragma once

#include <span>

#include "base/linux_bpf.hpp"
#include "base/result.hpp"
#include "broker/programs/program.hpp"

namespace xb::broker {

// The first instruction of the function `btf_id` in `target`, if an extension with that BTF and
// function info may replace it. A failure's `why` is a line for the verifier's log.
Result<u32> find_replaceable_function(const Program& target, u32 btf_id, const Btf* extension_btf,
                                      std::span<const bpf_func_info> extension_functions);

}  // namespace xb::broker
