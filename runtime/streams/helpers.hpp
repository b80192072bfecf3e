#pragma once

#include "runtime/execution.hpp"
#include "runtime/helpers/dynptr.hpp"
#include "runtime/skb_frame.hpp"

// The helpers of ring buffers and perf event arrays. Programs call them rather than inline them.
namespace xb::runtime {

extern "C" {
i64 xb_ringbuf_output(Execution* execution, const Map* map, const void* data, u64 size, u64 flags);
void* xb_ringbuf_reserve(Execution* execution, const Map* map, u64 size, u64 flags);
i64 xb_ringbuf_submit(Execution* execution, void* payload, u64 flags);
i64 xb_ringbuf_discard(Execution* execution, void* payload, u64 flags);
u64 xb_ringbuf_query(Execution* execution, const Map* map, u64 what);

i64 xb_ringbuf_reserve_dynptr(Execution* execution, const Map* map, u64 size, u64 flags,
                              Dynptr* dynptr);
i64 xb_ringbuf_submit_dynptr(Execution* execution, Dynptr* dynptr, u64 flags);
i64 xb_ringbuf_discard_dynptr(Execution* execution, Dynptr* dynptr, u64 flags);

i64 xb_perf_event_output(Execution* execution, const XdpFrame* frame, const Map* map, u64 flags,
                         const void* data, u64 size);
i64 xb_skb_perf_event_output(Execution* execution, const SkbFrame* frame, const Map* map, u64 flags,
                             const void* data, u64 size);
}

}  // namespace xb::runtime
