/* For programs that call one helper with a test's arguments. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "compat-tests/helpers/exchange.h"

struct exchange io;
char LICENSE[] SEC("license") = "GPL";

/* An argument that the verifier must know to lie in [low, high]; others end the program. It takes
 * one comparison, since Linux 6.1 learns no bound from one with zero. */
#define BOUNDED(index, low, high)              \
  ({                                           \
    __u64 above_low = io.args[index] - (low);  \
    asm volatile("" : "+r"(above_low));        \
    if (above_low > (high) - (low)) return -1; \
    asm volatile("" : "+r"(above_low));        \
    above_low + (low);                         \
  })

extern void* bpf_dynptr_slice(const struct bpf_dynptr* pointer, __u64 offset, void* buffer,
                              __u64 size) __ksym __weak;
