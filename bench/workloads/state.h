// What the workloads share with the client that runs them.
#pragma once

#include <linux/types.h>

struct workload_state {
  __u32 flows;
  __u32 random;
  __u64 digest;
};

// In host order. No two flows share one, and they are spread over the whole address space.
#define ADDRESS_OF_FLOW(flow) ((__u32)(flow)*2654435761U)
// For the router: clear of the addresses that are its own.
#define DESTINATION_OF_FLOW(flow) (ADDRESS_OF_FLOW(flow) | 0x80000000U)
