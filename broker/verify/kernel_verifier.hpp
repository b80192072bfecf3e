#pragma once

#include "broker/verify/verifier.hpp"

namespace xb::broker {

// Asks this host's kernel. It loads a client's program, with twins in place of its maps, and
// closes it at once: the kernel never runs it.
std::unique_ptr<Verifier> make_kernel_verifier();

// Fails if this host has no bpf(), or forbids it to us.
Result<> probe_kernel_verifier();

}  // namespace xb::broker
