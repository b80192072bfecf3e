#pragma once

#include <linux/types.h>

enum { RING_SIZE = 4096 };

// What a test asks of producers.bpf.c.
struct order {
  __u64 flags;
  __u32 size;
  __u32 discard;
  __u8 data[RING_SIZE];
};
