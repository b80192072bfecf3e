#include "runtime/helpers/fragments.hpp"
#include "runtime/helpers/helpers.hpp"
#include "runtime/helpers/skb/helpers.hpp"
#include "runtime/helpers/table.hpp"
#include "runtime/maps/symbols.hpp"
#include "runtime/network/symbols.hpp"
#include "runtime/streams/symbols.hpp"

namespace xb::runtime {

void* find_native_symbol(std::string_view name) {
#define XB_NATIVE(function) \
  { #function, reinterpret_cast < void*>(&(function)) }
  static const std::pair<std::string_view, void*> kSymbols[] = {
      XB_NATIVE(xb_xdp_pull_data),
      XB_NATIVE(xb_jiffies64),
      XB_NATIVE(xb_tcp_raw_gen_syncookie_ipv4),
      XB_NATIVE(xb_tcp_raw_gen_syncookie_ipv6),
      XB_NATIVE(xb_tcp_raw_check_syncookie_ipv4),
      XB_NATIVE(xb_tcp_raw_check_syncookie_ipv6),
      XB_NATIVE(xb_probe_read_kernel),
      XB_NATIVE(xb_probe_read_kernel_str),
      XB_NATIVE(xb_strtol),
      XB_NATIVE(xb_strtoul),
      XB_NATIVE(xb_snprintf),
      XB_NATIVE(xb_trace_printk),
      XB_NATIVE(xb_trace_vprintk),
      XB_NATIVE(xb_timer_init),
      XB_NATIVE(xb_timer_set_callback),
      XB_NATIVE(xb_timer_start),
      XB_NATIVE(xb_timer_cancel),
      XB_NATIVE(xb_fragments_resize),
      XB_NATIVE(xb_fragments_load),
      XB_NATIVE(xb_fragments_store),
      XB_NATIVE(xb_fragments_slice),
      XB_NATIVE(xb_skb_load_absolute),
      XB_NATIVE(xb_skb_load_bytes),
      XB_NATIVE(xb_skb_load_bytes_relative),
      XB_NATIVE(xb_skb_store_bytes),
      XB_NATIVE(xb_skb_pull_data),
      XB_NATIVE(xb_dynptr_from_skb),
      XB_NATIVE(xb_skb_dynptr_read),
      XB_NATIVE(xb_skb_dynptr_write),
      XB_NATIVE(xb_skb_dynptr_slice),
      XB_NATIVE(xb_skb_dynptr_slice_rdwr),
      XB_NATIVE(xb_skb_dynptr_copy),
      XB_NATIVE(xb_skb_dynptr_memset),
      XB_NATIVE(xb_l3_csum_replace),
      XB_NATIVE(xb_l4_csum_replace),
      XB_NATIVE(xb_csum_update),
      XB_NATIVE(xb_skb_change_head),
      XB_NATIVE(xb_skb_change_tail),
      XB_NATIVE(xb_skb_vlan_push),
      XB_NATIVE(xb_skb_vlan_pop),
      XB_NATIVE(xb_skb_redirect),
      XB_NATIVE(xb_skb_change_type),
      XB_NATIVE(xb_skb_set_tunnel_key),
      XB_NATIVE(xb_set_hash),
      XB_NATIVE(xb_set_hash_invalid),
      XB_NATIVE(xb_get_hash_recalc),
      XB_NATIVE(xb_get_route_realm),
      XB_NATIVE(xb_get_cgroup_classid),
      XB_NATIVE(xb_skb_find_socket),
      XB_NATIVE(xb_sk_release),
      XB_NATIVE(xb_sk_fullsock),
      XB_NATIVE(xb_skb_cast_socket),
  };
  for (const auto& [known, address] : kSymbols) {
    if (known == name) return address;
  }
  for (const auto find : {find_map_symbol, find_stream_symbol, find_network_symbol}) {
    if (void* address = find(name)) return address;
  }
  return nullptr;
}

}  // namespace xb::runtime
