#pragma once

#include <functional>

#include "broker/verify/verifier.hpp"
#include "protocol/compile.hpp"

namespace xb::broker {

// What the jit is to compile, with the kfuncs that the program calls and we implement.
protocol::CompileJob compile_job_of(Verifier& verifier, const ProgramDescription& program);

// Says what the program can reach, once frozen constants are folded, that we do not implement:
// a helper, a kfunc, a kernel symbol or a field of the kernel's own structures. Empty if nothing.
// `accepted` is the verifier's verdict on the program.
std::string find_unimplemented(Verifier& verifier, const ProgramDescription& program,
                               runtime::Context context, bool accepted, u64 capabilities);

// Where a program asks whether a kfunc or variable exists, as bpf_ksym_exists does, it finds these
// absent. A loader does the same on a kernel that lacks them. Returns whether there were any.
using IsMissing = std::function<bool(u32 btf_id, bool in_module)>;
bool hide_symbols(std::span<bpf_insn> instructions, const IsMissing& is_missing);

}  // namespace xb::broker
