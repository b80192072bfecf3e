#pragma once

#include "broker/verify/verifier.hpp"

namespace xb::broker {

// Asks this host's kernel. It loads a client's program, with twins in place of its maps, and
// closes it at once: the kernel never runs it.
std::unique_ptr<Verifier> make_kernel_verifier();

// Loads a program to keep, with the kernel's maps and BTF behind these fds.
Result<Fd> load_into_kernel(const ProgramDescription& program, std::span<const u32> map_fds,
                            u32 btf_fd, u64 capabilities);

// Fails if this host has no bpf(), or forbids it to us.
Result<> probe_kernel_verifier();

}  // namespace xb::broker
