#include "compat-tests/helpers/probe.h"

extern int bpf_dynptr_from_skb(struct __sk_buff* skb, __u64 flags,
                               struct bpf_dynptr* pointer) __ksym __weak;
unsigned long long load_byte(void* skb, unsigned long long offset) asm("llvm.bpf.load.byte");
unsigned long long load_half(void* skb, unsigned long long offset) asm("llvm.bpf.load.half");
unsigned long long load_word(void* skb, unsigned long long offset) asm("llvm.bpf.load.word");

static __always_inline int describe(struct __sk_buff* skb, long result) {
  io.results[0] = result;
  io.results[1] = skb->len;
  io.results[2] = skb->protocol;
  io.results[3] = skb->pkt_type;
  io.results[4] = skb->vlan_present ? skb->vlan_proto << 16 | skb->vlan_tci : 0;
  io.results[5] = skb->hash;
  return 1;
}

static __always_inline int describe_tc(struct __sk_buff* skb, long result) {
  io.results[6] = skb->data_end - skb->data;
  io.results[7] = (__u64)skb->gso_size << 32 | skb->wire_len;
  return describe(skb, result);
}

static __always_inline int load_three_ways(struct __sk_buff* skb) {
  describe(skb, bpf_skb_load_bytes(skb, io.args[0], io.first, 8));
  io.results[6] = bpf_skb_load_bytes_relative(skb, io.args[0], io.first + 8, 8, io.args[1]);
  io.results[7] = load_byte(skb, io.args[0]);
  io.results[7] += load_half(skb, io.args[0]);
  io.results[7] += load_word(skb, io.args[0]) + load_half(skb, 12);
  return 2;
}

SEC("socket")
int filter_loads(struct __sk_buff* skb) { return load_three_ways(skb); }

SEC("tc")
int tc_loads(struct __sk_buff* skb) { return load_three_ways(skb); }

SEC("cgroup_skb/ingress")
int cgroup_fields(struct __sk_buff* skb) {
  io.results[6] = (__u64)skb->remote_ip4 << 32 | skb->local_ip4;
  io.results[7] = (__u64)skb->remote_ip6[3] << 32 | skb->family;
  return describe(skb, skb->data_end - skb->data);
}

SEC("tc")
int context_fields(struct __sk_buff* skb) {
  skb->mark++;
  skb->priority += skb->ifindex;
  skb->cb[4] += skb->cb[0];
  skb->tstamp += skb->ingress_ifindex + skb->gso_segs;
  return describe_tc(skb, 0);
}

SEC("tc")
int store(struct __sk_buff* skb) {
  bpf_set_hash(skb, 77);
  return describe_tc(skb,
                     bpf_skb_store_bytes(skb, io.args[0], io.first, BOUNDED(1, 1, 64), io.args[2]));
}

SEC("tc")
int pull(struct __sk_buff* skb) { return describe_tc(skb, bpf_skb_pull_data(skb, io.args[0])); }

SEC("tc")
int change_head(struct __sk_buff* skb) {
  return describe_tc(skb, bpf_skb_change_head(skb, io.args[0], io.args[1]));
}

SEC("tc")
int change_tail(struct __sk_buff* skb) {
  return describe_tc(skb, bpf_skb_change_tail(skb, io.args[0], io.args[1]));
}

SEC("tc")
int change_type(struct __sk_buff* skb) {
  return describe_tc(skb, bpf_skb_change_type(skb, io.args[0]));
}

SEC("tc")
int vlans(struct __sk_buff* skb) {
  long result = 0;
  for (int i = 0; i < 3; i++) {
    if (i < io.args[0]) result |= bpf_skb_vlan_push(skb, io.args[2], 100 + i);
  }
  for (int i = 0; i < 3; i++) {
    if (i < io.args[1]) result |= bpf_skb_vlan_pop(skb);
  }
  return describe_tc(skb, result);
}

SEC("tc")
int l3_replace(struct __sk_buff* skb) {
  return describe_tc(skb, bpf_l3_csum_replace(skb, io.args[0], io.args[1], io.args[2], io.args[3]));
}

SEC("tc")
int l4_replace(struct __sk_buff* skb) {
  return describe_tc(skb, bpf_l4_csum_replace(skb, io.args[0], io.args[1], io.args[2], io.args[3]));
}

SEC("tc")
int update_sum(struct __sk_buff* skb) {
  long sum = bpf_csum_update(skb, io.args[0]);
  return describe_tc(skb, sum < 0 ? sum : sum % 0xffff);
}

SEC("tc")
int send_by_tunnel(struct __sk_buff* skb) {
  struct bpf_tunnel_key key = {.tunnel_label = io.args[2]};
  describe_tc(skb, bpf_skb_set_tunnel_key(skb, &key, BOUNDED(0, 1, sizeof(key)), io.args[1]));
  io.results[5] = bpf_get_route_realm(skb);
  return bpf_redirect(1, io.args[3]);
}

SEC("tc")
int sockets(struct __sk_buff* skb) {
  struct bpf_sock_tuple tuple = {};
  struct bpf_sock* found = bpf_sk_lookup_tcp(skb, &tuple, sizeof(tuple.ipv4), -1, 0);
  io.results[0] = found != NULL;
  if (found) bpf_sk_release(found);
  io.results[1] = bpf_get_hash_recalc(skb) != 0 && bpf_get_hash_recalc(skb) == skb->hash;

  struct bpf_sock* own = skb->sk;
  if (!own || !(own = bpf_sk_fullsock(own))) return 0;
  io.results[2] = (__u64)own->family << 32 | own->state;
  io.results[3] = (__u64)own->src_ip4 << 32 | own->dst_ip4;
  io.results[4] = (__u64)own->type << 32 | own->protocol;
  io.results[5] = own->rx_queue_mapping;
  if (bpf_tcp_sock(own)) io.results[6] = 1;
  if (bpf_get_listener_sock(own)) io.results[7] = 1;
  return 1;
}

static __always_inline int through_dynptr(struct __sk_buff* skb) {
  struct bpf_dynptr pointer;
  __u64 buffer = 0;
  bpf_dynptr_from_skb(skb, 0, &pointer);
  __u64* word = bpf_dynptr_slice(&pointer, io.args[0], &buffer, sizeof(buffer));
  if (word) io.results[6] = *word;
  io.results[7] = bpf_dynptr_read(io.first, 8, &pointer, io.args[0], 0);
  return describe(skb, bpf_dynptr_write(&pointer, io.args[0], io.second, 8, 0));
}

SEC("socket")
int filter_dynptr(struct __sk_buff* skb) { return through_dynptr(skb); }

SEC("tc")
int tc_dynptr(struct __sk_buff* skb) { return through_dynptr(skb); }
