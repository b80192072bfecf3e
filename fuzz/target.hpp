#pragma once

#include <cstdlib>
#include <string_view>

#include "base/bytes.hpp"

namespace xb::fuzz {

// Each executable calls one of these. Besides not crashing, it must keep what it `require`s.
void try_bpf_attr(ByteView input);
void try_btf(ByteView input);
void try_bytecode(ByteView input);
void try_config(ByteView input);
void try_netlink(ByteView input);
void try_oci(ByteView input);
void try_pcapng(ByteView input);
void try_runtime(ByteView input);
void try_state(ByteView input);

inline void require(bool condition) {
  if (!condition) std::abort();
}

inline std::string_view as_text(ByteView input) {
  return {reinterpret_cast<const char*>(input.data()), input.size()};
}

}  // namespace xb::fuzz
