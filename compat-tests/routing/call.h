// One call of a routing helper, which the test sets up and the program makes.
#pragma once

#include <linux/bpf.h>

struct routing_call {
  struct bpf_fib_lookup fib;
  __u64 flags;
  __s64 result;
  __u32 ifindex;
  __u32 mtu_or_length;
  __s32 growth;
  __u32 checks_mtu;  // Which of the two helpers.
};
