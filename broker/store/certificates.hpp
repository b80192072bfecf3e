#pragma once

#include "broker/store/store.hpp"

namespace xb::broker {

// The kernel's verifier, which certifies what it accepts if the store signs. On a host that has no
// bpf() for us, one that accepts what the store's certificates do, and nothing else.
std::unique_ptr<Verifier> choose_verifier(const Store& store);

}  // namespace xb::broker
