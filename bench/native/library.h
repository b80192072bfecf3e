// What a workload that is compiled as ordinary C offers to the client, as the symbol `library`.
#pragma once

#include <linux/bpf.h>

// `map` is the address of the map's definition.
struct native_library {
  void (*create)(void* map, __u32 type, __u32 key_size, __u32 value_size, __u32 max_entries);
  void (*update)(void* map, const void* key, const void* value);
  void (*for_each)(void* map, void (*visit)(void* context, const void* key, const void* value),
                   void* context);
  int (*run)(struct xdp_md* ctx, __u32 repeat);
};
