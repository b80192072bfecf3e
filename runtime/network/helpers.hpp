#pragma once

#include "runtime/execution.hpp"
#include "runtime/skb_frame.hpp"

// bpf_fib_lookup and bpf_check_mtu. They answer from the frame's Network, with no system call, and
// give BPF_FIB_LKUP_RET_NOT_FWDED for what only the kernel can decide.
namespace xb::runtime {

extern "C" {
i64 xb_fib_lookup(Execution*, const XdpFrame* frame, bpf_fib_lookup* params, i32 size, u32 flags);
// `xb_fib_lookup`, for what has no shortcut.
i64 xb_fib_search(const Network* network, bpf_fib_lookup* params, u32 flags);
i64 xb_skb_fib_lookup(Execution*, const SkbFrame* frame, bpf_fib_lookup* params, i32 size,
                      u32 flags);
i64 xb_check_mtu(Execution*, const XdpFrame* frame, u32 interface, u32* mtu_or_length, i32 growth,
                 u64 flags);
i64 xb_skb_check_mtu(Execution*, const SkbFrame* frame, u32 interface, u32* mtu_or_length,
                     i32 growth, u64 flags);
}

}  // namespace xb::runtime
