#pragma once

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

}  // namespace xb::broker
