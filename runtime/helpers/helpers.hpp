#pragma once

#include "runtime/execution.hpp"
#include "runtime/helpers/dynptr.hpp"
#include "runtime/helpers/timers.hpp"
#include "runtime/xdp_frame.hpp"

// The helpers and kfuncs of this folder. bpf-helpers(7) says what each one does.
namespace xb::runtime {

// A program's opaque struct bpf_iter_num.
struct NumberIterator {
  i32 current;
  i32 end;
};

extern "C" {

// frame.cpp
i64 xb_xdp_adjust_head(Execution*, XdpFrame* frame, i32 delta);
i64 xb_xdp_adjust_tail(Execution*, XdpFrame* frame, i32 delta);
i64 xb_xdp_adjust_meta(Execution*, XdpFrame* frame, i32 delta);
u64 xb_xdp_get_buff_len(Execution*, const XdpFrame* frame);
i64 xb_xdp_load_bytes(Execution*, const XdpFrame* frame, u32 offset, void* to, u32 size);
i64 xb_xdp_store_bytes(Execution*, const XdpFrame* frame, u32 offset, const void* from, u32 size);

// fragments.cpp
i64 xb_xdp_pull_data(Execution*, XdpFrame* frame, u32 length);

// checksum.cpp
u64 xb_csum_diff(Execution*, const u8* from, u32 from_size, const u8* to, u32 to_size, u32 seed);

// redirect.cpp
u64 xb_redirect(Execution* execution, u32 ifindex, u64 flags);
u64 xb_redirect_map(Execution* execution, MapArgument map, u64 key, u64 flags);

// loops.cpp
i64 xb_loop(Execution* execution, u32 count, Function callback, void* argument, u64 flags);
i64 xb_iter_num_new(Execution*, NumberIterator* iterator, i32 start, i32 end);
i32* xb_iter_num_next(Execution*, NumberIterator* iterator);
void xb_iter_num_destroy(Execution*, NumberIterator* iterator);

// machine.cpp
u64 xb_get_smp_processor_id(Execution* execution);
u64 xb_get_numa_node_id(Execution*);
u64 xb_get_prandom_u32(Execution* execution);
u64 xb_ktime_get_ns(Execution*);
u64 xb_ktime_get_boot_ns(Execution*);
u64 xb_ktime_get_coarse_ns(Execution*);
u64 xb_ktime_get_tai_ns(Execution*);
void xb_critical_section(Execution*);

// jiffies.cpp
u64 xb_jiffies64(Execution* execution);

// syn_cookies.cpp
i64 xb_tcp_raw_gen_syncookie_ipv4(Execution*, const u8* ip, const u8* tcp, u32 size);
i64 xb_tcp_raw_gen_syncookie_ipv6(Execution*, const u8* ip, const u8* tcp, u32 size);
i64 xb_tcp_raw_check_syncookie_ipv4(Execution*, const u8* ip, const u8* tcp);
i64 xb_tcp_raw_check_syncookie_ipv6(Execution*, const u8* ip, const u8* tcp);

// probe_read.cpp
i64 xb_probe_read_kernel(Execution*, void* to, u32 size, u64 address);
i64 xb_probe_read_kernel_str(Execution*, char* to, u32 size, u64 address);

// dynptr.cpp
i64 xb_dynptr_from_mem(Execution*, void* data, u64 size, u64 flags, Dynptr* pointer);
i64 xb_dynptr_from_xdp(Execution*, XdpFrame* frame, u64 flags, Dynptr* pointer);
i64 xb_dynptr_read(Execution*, void* to, u64 size, const Dynptr* from, u64 offset, u64 flags);
i64 xb_dynptr_write(Execution*, const Dynptr* to, u64 offset, const void* from, u64 size,
                    u64 flags);
void* xb_dynptr_data(Execution*, const Dynptr* pointer, u64 offset, u64 size);
void* xb_dynptr_slice(Execution*, const Dynptr* pointer, u64 offset, void* buffer, u64 size);
void* xb_dynptr_slice_rdwr(Execution*, const Dynptr* pointer, u64 offset, void* buffer, u64 size);
i64 xb_dynptr_copy(Execution*, const Dynptr* to, u64 to_offset, const Dynptr* from, u64 from_offset,
                   u64 size);
i64 xb_dynptr_memset(Execution*, const Dynptr* pointer, u64 offset, u64 size, u32 value);
i64 xb_dynptr_adjust(Execution*, Dynptr* pointer, u64 start, u64 end);
i64 xb_dynptr_clone(Execution*, const Dynptr* pointer, Dynptr* clone);
u64 xb_dynptr_is_null(Execution*, const Dynptr* pointer);
u64 xb_dynptr_is_rdonly(Execution*, const Dynptr* pointer);
i64 xb_dynptr_size(Execution*, const Dynptr* pointer);

// compare.cpp
i64 xb_strncmp(Execution*, const u8* text, u32 size, const u8* constant);

// parse_number.cpp
i64 xb_strtol(Execution*, const char* text, u64 size, u64 base, i64* result);
i64 xb_strtoul(Execution*, const char* text, u64 size, u64 base, u64* result);

// print.cpp
i64 xb_snprintf(Execution*, char* to, u32 size, const char* format, const u64* arguments,
                u32 arguments_size);
i64 xb_trace_printk(Execution* execution, const char* format, u32 format_size, u64 first,
                    u64 second, u64 third);
i64 xb_trace_vprintk(Execution* execution, const char* format, u32 format_size,
                     const u64* arguments, u32 arguments_size);

// timers.cpp
i64 xb_timer_init(Execution* execution, Timer* timer, MapArgument, u64 clock);
i64 xb_timer_set_callback(Execution* execution, Timer* timer, Function callback);
i64 xb_timer_start(Execution* execution, Timer* timer, u64 nanoseconds, u64 flags);
i64 xb_timer_cancel(Execution* execution, Timer* timer);

}  // extern "C"
}  // namespace xb::runtime
