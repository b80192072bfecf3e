// What the tests and their programs share.
#pragma once

#include <linux/types.h>

// A test frame's first payload byte says what to do with it. A frame that says WITNESS passes
// untouched: once it has arrived, the frames before it have met their fate.
enum order {
  ORDER_VERDICT = 0,
  ORDER_REDIRECT = 1,
  ORDER_DEVMAP = 2,
  ORDER_DEVMAP_HASH = 3,
  ORDER_CPUMAP = 4,
  ORDER_WITNESS = 5,
};

struct plan {
  __u32 verdict;
  __u32 target;
  __u32 flags;
  __s32 head;  // For bpf_xdp_adjust_head; the Ethernet header moves along.
  __s32 tail;
};

struct sighting {
  __u32 runs;
  __u32 ingress_ifindex;
  __u32 egress_ifindex;
  __u32 rx_queue_index;
  __u32 cpu;
  __u32 size;
  __u32 is_linear;
};

#define METADATA_SIZE 24
#define METADATA_LABEL 0x1122334455667788

struct metadata_sighting {
  __u64 size;
  __u64 label;  // Its first bytes.
};
