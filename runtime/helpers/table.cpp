#include "runtime/helpers/table.hpp"

#include <algorithm>

#include "base/linux_bpf.hpp"

namespace xb::runtime {
namespace {

constexpr u32 kCgroupStorageGet = 210;
constexpr u32 kCgroupStorageDelete = 211;

constexpr Helper partly(Helper helper, const char* how) {
  helper.support = Support::partial;
  helper.note = how;
  return helper;
}

constexpr Helper with(Ahead ahead, Helper helper) {
  helper.ahead = ahead;
  return helper;
}

#define XB_HELPER(name) BPF_FUNC_##name, "bpf_" #name
#define XB_KFUNC(name) 0, "bpf_" #name

// bpf_NAME is implemented by xb_NAME. Where the contexts differ, `skb` has xb_skb_NAME.
// clang-format off
#define XB_ANY(kind, name) Helper{XB_##kind(name), "xb_" #name, "xb_" #name}
#define XB_EACH(kind, name) Helper{XB_##kind(name), "xb_" #name, "xb_skb_" #name}
#define XB_XDP(kind, name) Helper{XB_##kind(name), "xb_" #name, nullptr}
#define XB_SKB(kind, name) Helper{XB_##kind(name), nullptr, "xb_" #name}
#define XB_ABSENT(kind, name, why) Helper{XB_##kind(name), nullptr, nullptr, Support::none, why}
// XDP lacks it, and `skb` has it for the one socket of a test run.
#define XB_SKB_SOCKET(name, symbol) Helper{XB_HELPER(name), nullptr, symbol, Support::none, kSockets}
// clang-format on

constexpr const char* kOwnMemory = "reads only the program's stack, frame and maps";
constexpr const char* kNoSymbols = "`%ps`, `%pS` and `%pB` print an address";
constexpr const char* kSockets = "sockets live in the kernel";
constexpr const char* kSynCookies = "exact, but each call is a system call";
constexpr const char* kTasks = "a packet has no task or cgroup here";
constexpr const char* kKernelMemory = "needs the kernel's memory or types";
constexpr const char* kAllocated = "allocated objects and kptrs are not implemented";
constexpr const char* kConntrack = "connection tracking lives in the kernel";
constexpr const char* kDriverHints = "ports deliver no hardware hints";
constexpr const char* kUnimplemented = "not implemented";

constexpr Helper kHelpers[] = {
    // Maps.
    with(Ahead::lookup, XB_ANY(HELPER, map_lookup_elem)),
    with(Ahead::change, XB_ANY(HELPER, map_update_elem)),
    with(Ahead::change, XB_ANY(HELPER, map_delete_elem)),
    with(Ahead::skip, XB_ANY(HELPER, map_push_elem)),
    XB_ANY(HELPER, map_pop_elem),
    XB_ANY(HELPER, map_peek_elem),
    XB_ANY(HELPER, map_lookup_percpu_elem),
    XB_ANY(HELPER, for_each_map_elem),
    with(Ahead::skip, XB_ANY(HELPER, spin_lock)),
    with(Ahead::skip, XB_ANY(HELPER, spin_unlock)),

    // Frames.
    with(Ahead::run, XB_XDP(HELPER, xdp_adjust_head)),
    XB_XDP(HELPER, xdp_adjust_tail),
    XB_XDP(HELPER, xdp_adjust_meta),
    with(Ahead::run, XB_XDP(HELPER, xdp_get_buff_len)),
    with(Ahead::run_into_stack, XB_XDP(HELPER, xdp_load_bytes)),
    with(Ahead::skip, XB_XDP(HELPER, xdp_store_bytes)),
    XB_XDP(KFUNC, xdp_pull_data),
    with(Ahead::run, XB_ANY(HELPER, csum_diff)),

    // Forwarding.
    XB_EACH(HELPER, redirect),
    XB_XDP(HELPER, redirect_map),
    partly(with(Ahead::route, XB_EACH(HELPER, fib_lookup)),
           "gives NOT_FWDED for VRFs, for rules on more than addresses, interfaces and mark, and "
           "for some choices of a source address; multipath has its own hash before Linux 6.11"),
    XB_EACH(HELPER, check_mtu),

    // SYN cookies.
    partly(XB_XDP(HELPER, tcp_raw_gen_syncookie_ipv4), kSynCookies),
    partly(XB_XDP(HELPER, tcp_raw_gen_syncookie_ipv6), kSynCookies),
    partly(XB_XDP(HELPER, tcp_raw_check_syncookie_ipv4), kSynCookies),
    partly(XB_XDP(HELPER, tcp_raw_check_syncookie_ipv6), kSynCookies),

    // Control flow.
    {XB_HELPER(tail_call), "xb_tail_call_target", "xb_tail_call_target"},
    XB_ANY(HELPER, loop),
    XB_ANY(KFUNC, iter_num_new),
    XB_ANY(KFUNC, iter_num_next),
    XB_ANY(KFUNC, iter_num_destroy),
    {XB_KFUNC(rcu_read_lock), "xb_critical_section", "xb_critical_section"},
    {XB_KFUNC(rcu_read_unlock), "xb_critical_section", "xb_critical_section"},
    {XB_KFUNC(preempt_disable), "xb_critical_section", "xb_critical_section"},
    {XB_KFUNC(preempt_enable), "xb_critical_section", "xb_critical_section"},

    // The machine.
    with(Ahead::skip, XB_ANY(HELPER, ktime_get_ns)),
    with(Ahead::skip, XB_ANY(HELPER, ktime_get_boot_ns)),
    with(Ahead::skip, XB_ANY(HELPER, ktime_get_coarse_ns)),
    with(Ahead::skip, XB_ANY(HELPER, ktime_get_tai_ns)),
    with(Ahead::skip, XB_ANY(HELPER, jiffies64)),
    with(Ahead::run, XB_ANY(HELPER, get_smp_processor_id)),
    XB_ANY(HELPER, get_numa_node_id),
    with(Ahead::skip, XB_ANY(HELPER, get_prandom_u32)),
    partly(XB_ANY(HELPER, probe_read_kernel), kOwnMemory),
    partly(XB_ANY(HELPER, probe_read_kernel_str), kOwnMemory),

    // Events.
    with(Ahead::skip, XB_ANY(HELPER, ringbuf_output)),
    XB_ANY(HELPER, ringbuf_reserve),
    XB_ANY(HELPER, ringbuf_submit),
    XB_ANY(HELPER, ringbuf_discard),
    XB_ANY(HELPER, ringbuf_query),
    XB_ANY(HELPER, ringbuf_reserve_dynptr),
    XB_ANY(HELPER, ringbuf_submit_dynptr),
    XB_ANY(HELPER, ringbuf_discard_dynptr),
    with(Ahead::skip, XB_EACH(HELPER, perf_event_output)),

    // Dynamic pointers.
    XB_ANY(HELPER, dynptr_from_mem),
    XB_XDP(KFUNC, dynptr_from_xdp),
    XB_SKB(KFUNC, dynptr_from_skb),
    XB_EACH(HELPER, dynptr_read),
    XB_EACH(HELPER, dynptr_write),
    XB_ANY(HELPER, dynptr_data),
    XB_EACH(KFUNC, dynptr_slice),
    XB_EACH(KFUNC, dynptr_slice_rdwr),
    XB_EACH(KFUNC, dynptr_copy),
    XB_EACH(KFUNC, dynptr_memset),
    XB_ANY(KFUNC, dynptr_adjust),
    XB_ANY(KFUNC, dynptr_clone),
    XB_ANY(KFUNC, dynptr_is_null),
    XB_ANY(KFUNC, dynptr_is_rdonly),
    XB_ANY(KFUNC, dynptr_size),

    // Text.
    with(Ahead::run, XB_ANY(HELPER, strncmp)),
    XB_ANY(HELPER, strtol),
    XB_ANY(HELPER, strtoul),
    partly(XB_ANY(HELPER, snprintf), kNoSymbols),
    partly(with(Ahead::skip, XB_ANY(HELPER, trace_printk)), "read it with `xdp-broker trace`"),
    partly(with(Ahead::skip, XB_ANY(HELPER, trace_vprintk)), "read it with `xdp-broker trace`"),

    // Timers.
    partly(XB_ANY(HELPER, timer_init), "succeeds even when no fd or pin holds the map"),
    XB_ANY(HELPER, timer_set_callback),
    partly(XB_ANY(HELPER, timer_start), "a pending timer ignores steps of its clock"),
    XB_ANY(HELPER, timer_cancel),

    // Test runs of socket filters and tc programs.
    XB_SKB(HELPER, skb_load_bytes),
    XB_SKB(HELPER, skb_load_bytes_relative),
    XB_SKB(HELPER, skb_store_bytes),
    XB_SKB(HELPER, skb_pull_data),
    XB_SKB(HELPER, skb_change_head),
    XB_SKB(HELPER, skb_change_tail),
    XB_SKB(HELPER, skb_change_type),
    XB_SKB(HELPER, skb_vlan_push),
    XB_SKB(HELPER, skb_vlan_pop),
    XB_SKB(HELPER, skb_set_tunnel_key),
    XB_SKB(HELPER, l3_csum_replace),
    XB_SKB(HELPER, l4_csum_replace),
    XB_SKB(HELPER, csum_update),
    XB_SKB(HELPER, set_hash),
    XB_SKB(HELPER, set_hash_invalid),
    partly(XB_SKB(HELPER, get_hash_recalc), "hashes the addresses, without the ports"),
    XB_SKB(HELPER, get_route_realm),
    partly(XB_SKB(HELPER, get_cgroup_classid), "gives 0, as for a caller outside net_cls"),
    XB_SKB(HELPER, sk_fullsock),
    {XB_HELPER(tcp_sock), nullptr, "xb_skb_cast_socket"},
    {XB_HELPER(get_listener_sock), nullptr, "xb_skb_cast_socket"},

    // What the kernel offers XDP and we do not. A name that ends in * stands for a family.
    XB_SKB_SOCKET(sk_lookup_tcp, "xb_skb_find_socket"),
    XB_SKB_SOCKET(sk_lookup_udp, "xb_skb_find_socket"),
    XB_SKB_SOCKET(skc_lookup_tcp, "xb_skb_find_socket"),
    XB_SKB_SOCKET(sk_release, "xb_sk_release"),
    XB_SKB_SOCKET(skc_to_tcp_sock, "xb_skb_cast_socket"),
    XB_SKB_SOCKET(skc_to_tcp6_sock, "xb_skb_cast_socket"),
    XB_SKB_SOCKET(skc_to_tcp_timewait_sock, "xb_skb_cast_socket"),
    XB_SKB_SOCKET(skc_to_tcp_request_sock, "xb_skb_cast_socket"),
    XB_SKB_SOCKET(skc_to_udp6_sock, "xb_skb_cast_socket"),
    XB_SKB_SOCKET(skc_to_unix_sock, "xb_skb_cast_socket"),
    XB_SKB_SOCKET(skc_to_mptcp_sock, "xb_skb_cast_socket"),
    XB_ABSENT(HELPER, tcp_gen_syncookie, kSockets),
    XB_ABSENT(HELPER, tcp_check_syncookie, kSockets),
    XB_ABSENT(HELPER, get_current_pid_tgid, kTasks),
    XB_ABSENT(HELPER, get_ns_current_pid_tgid, kTasks),
    XB_ABSENT(HELPER, get_current_uid_gid, kTasks),
    XB_ABSENT(HELPER, get_current_comm, kTasks),
    XB_ABSENT(HELPER, get_current_task, kTasks),
    XB_ABSENT(HELPER, get_current_task_btf, kTasks),
    XB_ABSENT(HELPER, get_current_cgroup_id, kTasks),
    XB_ABSENT(HELPER, get_current_ancestor_cgroup_id, kTasks),
    XB_ABSENT(HELPER, current_task_under_cgroup, kTasks),
    XB_ABSENT(HELPER, task_pt_regs, kTasks),
    XB_ABSENT(HELPER, task_storage_get, kTasks),
    XB_ABSENT(HELPER, task_storage_delete, kTasks),
    XB_ABSENT(HELPER, get_task_stack, kTasks),
    XB_ABSENT(HELPER, find_vma, kTasks),
    XB_ABSENT(HELPER, send_signal, kTasks),
    XB_ABSENT(HELPER, send_signal_thread, kTasks),
    XB_ABSENT(HELPER, probe_read_user, kTasks),
    XB_ABSENT(HELPER, probe_read_user_str, kTasks),
    {kCgroupStorageGet, "bpf_cgrp_storage_get", nullptr, nullptr, Support::none, kTasks},
    {kCgroupStorageDelete, "bpf_cgrp_storage_delete", nullptr, nullptr, Support::none, kTasks},
    XB_ABSENT(HELPER, per_cpu_ptr, kKernelMemory),
    XB_ABSENT(HELPER, this_cpu_ptr, kKernelMemory),
    XB_ABSENT(HELPER, snprintf_btf, kKernelMemory),
    XB_ABSENT(HELPER, perf_event_read_value, kKernelMemory),
    XB_ABSENT(HELPER, get_branch_snapshot, kKernelMemory),
    XB_ABSENT(HELPER, kptr_xchg, kAllocated),
    XB_ABSENT(HELPER, user_ringbuf_drain, "user ring buffers are not implemented"),
    XB_ABSENT(KFUNC, cast_to_kern_ctx, kKernelMemory),
    XB_ABSENT(KFUNC, rdonly_cast, kKernelMemory),
    XB_ABSENT(KFUNC, xdp_get_xfrm_state, kKernelMemory),
    XB_ABSENT(KFUNC, xdp_metadata_rx_*, kDriverHints),
    XB_ABSENT(KFUNC, xdp_ct_*, kConntrack),
    XB_ABSENT(KFUNC, ct_*, kConntrack),
    XB_ABSENT(KFUNC, obj_*, kAllocated),
    XB_ABSENT(KFUNC, list_*, kAllocated),
    XB_ABSENT(KFUNC, rbtree_*, kAllocated),
    XB_ABSENT(KFUNC, task_*, kTasks),
    XB_ABSENT(KFUNC, cgroup_*, kTasks),
    XB_ABSENT(KFUNC, arena_*, kUnimplemented),
    XB_ABSENT(KFUNC, crypto_*, kUnimplemented),
    XB_ABSENT(KFUNC, iter_bits_*, kUnimplemented),
    XB_ABSENT(KFUNC, res_spin_*, kUnimplemented),
    XB_ABSENT(KFUNC, str*, kUnimplemented),
    XB_ABSENT(KFUNC, wq_*, kUnimplemented),
    XB_ABSENT(KFUNC, throw, kUnimplemented),
};

#define XB_NAME(name) "bpf_" #name
// NOLINTNEXTLINE(bugprone-suspicious-missing-comma): each name is a prefix and a suffix.
constexpr std::string_view kHelperNames[] = {__BPF_FUNC_MAPPER(XB_NAME)};

template <typename Predicate>
const Helper* find_row(Predicate matches) {
  const Helper* row = std::find_if(std::begin(kHelpers), std::end(kHelpers), matches);
  return row == std::end(kHelpers) ? nullptr : row;
}

}  // namespace

std::optional<Context> context_of(u32 program_type) {
  switch (program_type) {
    case BPF_PROG_TYPE_XDP:
      return Context::xdp;
    case BPF_PROG_TYPE_SOCKET_FILTER:
    case BPF_PROG_TYPE_SCHED_CLS:
    case BPF_PROG_TYPE_SCHED_ACT:
    case BPF_PROG_TYPE_CGROUP_SKB:
    case BPF_PROG_TYPE_LWT_IN:
    case BPF_PROG_TYPE_LWT_OUT:
    case BPF_PROG_TYPE_LWT_XMIT:
      return Context::skb;
    default:
      return std::nullopt;
  }
}

std::span<const Helper> helpers() { return kHelpers; }

const Helper* find_helper(u32 id, Context context) {
  if (id == 0) return nullptr;
  return find_row([&](const Helper& row) { return row.id == id && row.symbol(context); });
}

const Helper* find_kfunc(std::string_view name, Context context) {
  return find_row(
      [&](const Helper& row) { return row.id == 0 && row.name == name && row.symbol(context); });
}

std::string_view helper_name(u32 id) {
  if (id == 0) return {};
  if (id < std::size(kHelperNames)) return kHelperNames[id];
  const Helper* newer = find_row([&](const Helper& row) { return row.id == id; });
  return newer != nullptr ? newer->name : std::string_view();
}

}  // namespace xb::runtime
