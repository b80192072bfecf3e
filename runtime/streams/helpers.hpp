#pragma once

#include "runtime/execution.hpp"
#include "runtime/helpers/dynptr.hpp"
#include "runtime/skb_frame.hpp"

// The helpers of ring buffers and perf event arrays. Programs call them rather than inline them.
namespace xb::runtime {

extern "C" {
i64 xb_ringbuf_output(Execution* execution, MapArgument map, const void* data, u64 size, u64 flags);
void* xb_ringbuf_reserve(Execution* execution, MapArgument map, u64 size, u64 flags);
i64 xb_ringbuf_submit(Execution* execution, void* payload, u64 flags);
i64 xb_ringbuf_discard(Execution* execution, void* payload, u64 flags);
u64 xb_ringbuf_query(Execution* execution, MapArgument map, u64 what);

i64 xb_ringbuf_reserve_dynptr(Execution* execution, MapArgument map, u64 size, u64 flags,
                              Dynptr* dynptr);
i64 xb_ringbuf_submit_dynptr(Execution* execution, Dynptr* dynptr, u64 flags);
i64 xb_ringbuf_discard_dynptr(Execution* execution, Dynptr* dynptr, u64 flags);

i64 xb_perf_event_output(Execution* execution, const XdpFrame* frame, MapArgument map, u64 flags,
                         const void* data, u64 size);
i64 xb_skb_perf_event_output(Execution* execution, const SkbFrame* frame, MapArgument map,
                             u64 flags, const void* data, u64 size);
}

}  // namespace xb::runtime
