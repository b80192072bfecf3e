// The part of bpf_fib_lookup that programs inline.

#include "runtime/network/helpers.hpp"
#include "runtime/network/shortcuts.hpp"

namespace xb::runtime {

i64 xb_fib_lookup(Execution* /*execution*/, const XdpFrame* frame, bpf_fib_lookup* params, i32 size,
                  u32 flags) {
  if (static_cast<u32>(size) < sizeof(*params)) return -EINVAL;
  const Network* network = frame->network;
  if (network != nullptr && fib::take_shortcut(*network, *params, flags)) [[likely]] {
    return BPF_FIB_LKUP_RET_SUCCESS;
  }
  // A copy, so that the program's own can stay in registers.
  bpf_fib_lookup copy = *params;
  const i64 verdict = xb_fib_search(network, &copy, flags);
  *params = copy;
  return verdict;
}

}  // namespace xb::runtime
