// Looks up what a frame names, in tables whose structure has changed since. A frame holds a `struct
// question`, and the verdict is the value found, or 0.
//
// tables.bpf.o is this file, compiled by clang 19. tables-store/ holds what release 0.1.0 made of
// that, for two possible CPUs, signed by the key of tables-signer.pub. Never make them anew.
#include "examples/packet.h"

enum { ASK_ROUTES, ASK_LONG_ROUTES, ASK_INNER, ASK_FLOWS };

struct prefix {
  __u32 length;
  __u8 address[4];
};
struct long_prefix {
  __u32 length;
  __u8 address[16];
};
struct question {
  __u32 table;
  struct long_prefix key;
};

#define TRIE(name, key_type)              \
  struct name {                           \
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);  \
    __uint(max_entries, 100000);          \
    __uint(map_flags, BPF_F_NO_PREALLOC); \
    __uint(key_size, sizeof(key_type));   \
    __uint(value_size, sizeof(__u32));    \
  }

TRIE(routes, struct prefix) routes SEC(".maps");
TRIE(long_routes, struct long_prefix) long_routes SEC(".maps");
TRIE(inner, struct prefix);

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(values, struct inner);
} outer SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 64);
  __type(key, __u32);
  __type(value, __u32);
} flows SEC(".maps");

SEC("xdp") int ask(struct xdp_md* ctx) {
  struct question* in_frame = frame_start(ctx);
  if ((void*)(in_frame + 1) > frame_end(ctx)) return 0;
  struct question question = *in_frame;
  __u32 zero = 0, *value = NULL;
  if (question.table == ASK_ROUTES) value = bpf_map_lookup_elem(&routes, &question.key);
  if (question.table == ASK_LONG_ROUTES) value = bpf_map_lookup_elem(&long_routes, &question.key);
  if (question.table == ASK_INNER) {
    void* nested = bpf_map_lookup_elem(&outer, &zero);
    if (nested) value = bpf_map_lookup_elem(nested, &question.key);
  }
  if (question.table == ASK_FLOWS) {
    // Uses flow 1, and brings as many new flows as the key says.
    __u32 one = 1;
    for (__u32 flow = 0; flow < question.key.length && flow < 1000; ++flow) {
      __u32 key = 100 + flow;
      value = bpf_map_lookup_elem(&flows, &one);
      bpf_map_update_elem(&flows, &key, &key, BPF_ANY);
    }
  }
  return value ? *value : 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
