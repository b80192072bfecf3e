#pragma once

#include "runtime/execution.hpp"
#include "runtime/helpers/dynptr.hpp"
#include "runtime/skb_frame.hpp"

// The helpers and kfuncs that only socket filters and tc programs have. Such programs run in tests
// alone, so these are called and never inlined.
namespace xb::runtime {
extern "C" {

// access.cpp
// LD_ABS and LD_IND: `size` bytes in host order, or a negative errno.
i64 xb_skb_load_absolute(Execution*, const SkbFrame* skb, i32 offset, u32 size);
i64 xb_skb_load_bytes(Execution*, const SkbFrame* skb, u32 offset, void* to, u32 size);
i64 xb_skb_load_bytes_relative(Execution*, const SkbFrame* skb, u32 offset, void* to, u32 size,
                               u32 start);
i64 xb_skb_store_bytes(Execution*, SkbFrame* skb, u32 offset, const void* from, u32 size,
                       u64 flags);
i64 xb_skb_pull_data(Execution*, SkbFrame* skb, u32 length);
i64 xb_dynptr_from_skb(Execution*, SkbFrame* skb, u64 flags, Dynptr* pointer);
i64 xb_skb_dynptr_read(Execution*, void* to, u64 size, const Dynptr* from, u64 offset, u64 flags);
i64 xb_skb_dynptr_write(Execution*, const Dynptr* to, u64 offset, const void* from, u64 size,
                        u64 flags);
void* xb_skb_dynptr_slice(Execution*, const Dynptr* pointer, u64 offset, void* buffer, u64 size);
void* xb_skb_dynptr_slice_rdwr(Execution*, const Dynptr* pointer, u64 offset, void* buffer,
                               u64 size);
i64 xb_skb_dynptr_copy(Execution*, const Dynptr* to, u64 to_offset, const Dynptr* from,
                       u64 from_offset, u64 size);
i64 xb_skb_dynptr_memset(Execution*, const Dynptr* pointer, u64 offset, u64 size, u32 value);

// checksums.cpp
i64 xb_l3_csum_replace(Execution*, SkbFrame* skb, u32 offset, u64 from, u64 to, u64 flags);
i64 xb_l4_csum_replace(Execution*, SkbFrame* skb, u32 offset, u64 from, u64 to, u64 flags);
i64 xb_csum_update(Execution*, SkbFrame* skb, u32 term);

// resize.cpp
i64 xb_skb_change_head(Execution*, SkbFrame* skb, u32 extra, u64 flags);
i64 xb_skb_change_tail(Execution*, SkbFrame* skb, u32 length, u64 flags);
i64 xb_skb_vlan_push(Execution*, SkbFrame* skb, u32 protocol, u32 tag);
i64 xb_skb_vlan_pop(Execution*, SkbFrame* skb);

// metadata.cpp
u64 xb_skb_redirect(Execution*, u32 ifindex, u64 flags);
i64 xb_skb_change_type(Execution*, SkbFrame* skb, u32 type);
i64 xb_skb_set_tunnel_key(Execution*, SkbFrame* skb, const void* key, u32 size, u64 flags);
i64 xb_set_hash(Execution*, SkbFrame* skb, u32 hash);
i64 xb_set_hash_invalid(Execution*, SkbFrame* skb);
u64 xb_get_hash_recalc(Execution*, SkbFrame* skb);
u64 xb_get_route_realm(Execution*, const SkbFrame* skb);
u64 xb_get_cgroup_classid(Execution*, const SkbFrame* skb);

// sockets.cpp
void* xb_skb_find_socket(Execution*, SkbFrame* skb, const bpf_sock_tuple* tuple, u32 size,
                         u64 network, u64 flags);
i64 xb_sk_release(Execution*, bpf_sock* socket);
bpf_sock* xb_sk_fullsock(Execution*, bpf_sock* socket);
void* xb_skb_cast_socket(Execution*, bpf_sock* socket);

}  // extern "C"
}  // namespace xb::runtime
