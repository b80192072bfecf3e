#pragma once

#include <span>

#include "base/linux_bpf.hpp"
#include "base/wire.hpp"

namespace xb::broker {

// The kernel program that answers a runtime::CookieQuestion. Null if this code asks none.
Result<SharedFd> cookie_program_for(std::span<const bpf_insn> instructions);

}  // namespace xb::broker
