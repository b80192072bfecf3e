// A program whose global functions extensions can replace.
#include "examples/packet.h"

char LICENSE[] SEC("license") = "GPL";

// The volatile results keep clang from assuming what a call returns.
__attribute__((noinline)) int tens(struct xdp_md* context) {
  volatile int result = 1;
  return context ? result : 0;
}

__attribute__((noinline)) int ones(struct xdp_md* context) {
  volatile int result = 2;
  return context ? result : 0;
}

__attribute__((noinline)) int of_two(struct xdp_md* context, int number) {
  volatile int result = number;
  return context ? result : 0;
}

static __attribute__((noinline)) int local(struct xdp_md* context) {
  return context->data > context->data_end;
}

SEC("xdp")
int extensible(struct xdp_md* context) {
  return 10 * tens(context) + ones(context) + of_two(context, 0) + local(context);
}
