/* For programs that call one helper with a test's arguments. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "compat-tests/helpers/exchange.h"

struct exchange io;
char LICENSE[] SEC("license") = "GPL";

/* An argument that the verifier must know to lie in [low, high]; others end the program. */
#define BOUNDED(index, low, high)                \
  ({                                             \
    __u64 bounded = io.args[index];              \
    asm volatile("" : "+r"(bounded));            \
    if (bounded > (high)) return -1;             \
    asm volatile("" : "+r"(bounded));            \
    if ((low) > 0 && bounded < (low)) return -1; \
    bounded;                                     \
  })

extern void* bpf_dynptr_slice(const struct bpf_dynptr* pointer, __u64 offset, void* buffer,
                              __u64 size) __ksym __weak;
