#pragma once

#include <array>

#include "broker/verify/verifier.hpp"
#include "protocol/compile.hpp"
#include "protocol/signing.hpp"

// What a file in the store is about, as a hash of all that its contents rest on. Stored files are
// found by these, so what goes into one must never change.
namespace xb::broker {

using protocol::Tuning;
using Subject = std::array<u8, 32>;

Subject subject_of_btf(ByteView blob);

// A program's description with the names of the kernel symbols that it uses, whose ids differ from
// one kernel to the next, and the capabilities that the verifier heeds.
Subject subject_of_program(const ProgramDescription& program, Verifier& symbols, u64 capabilities);

// A program whose verdict rests on the number of possible CPUs too.
Subject subject_for_cpus(const Subject& program, u32 cpus);

// Which of `sites` that program reaches.
Subject subject_of_reach(const Subject& program, std::span<const u32> sites);

// Native code also rests on the runtime that it was compiled against.
Subject subject_of_code(const protocol::CompileJob& job, Tuning tuning);

}  // namespace xb::broker
