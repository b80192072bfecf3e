#include "compat-tests/helpers/probe.h"

/* The verifier wants a format to be constant, so the test sets it before the load. */
const volatile char format[128] = "";

SEC("xdp")
int compare(struct xdp_md* context) {
  io.results[0] = bpf_strncmp((char*)io.first, BOUNDED(0, 1, 16), "GET /");
  return XDP_PASS;
}

SEC("xdp")
int parse(struct xdp_md* context) {
  long as_signed = 7;
  unsigned long as_unsigned = 7;
  io.results[0] = bpf_strtol((char*)io.first, BOUNDED(0, 1, 128), io.args[1], &as_signed);
  io.results[1] = bpf_strtoul((char*)io.first, BOUNDED(0, 1, 128), io.args[1], &as_unsigned);
  io.results[2] = as_signed;
  io.results[3] = as_unsigned;
  return XDP_PASS;
}

SEC("xdp")
int print_numbers(struct xdp_md* context) {
  __u64 arguments[12];
  for (int i = 0; i < 12; i++) arguments[i] = io.args[1];
  io.results[0] = bpf_snprintf((char*)io.first, BOUNDED(0, 0, TEXT_SIZE), (char*)format, arguments,
                               sizeof(arguments));
  return XDP_PASS;
}

SEC("xdp")
int print_memory(struct xdp_md* context) {
  __u64 arguments[12];
  for (int i = 0; i < 12; i++) arguments[i] = io.args[1] ? 0 : (__u64)io.second;
  io.results[0] = bpf_snprintf((char*)io.first, BOUNDED(0, 0, TEXT_SIZE), (char*)format, arguments,
                               sizeof(arguments));
  return XDP_PASS;
}

SEC("xdp")
int trace(struct xdp_md* context) {
  /* These formats are not constant, so it is the helper that judges them. */
  io.results[0] = bpf_trace_printk((char*)io.first, BOUNDED(0, 1, 64), 1, 22, 333);
  io.results[1] =
      bpf_trace_vprintk((char*)io.first, BOUNDED(0, 1, 64), io.second, BOUNDED(1, 0, 128));
  return XDP_PASS;
}

SEC("xdp")
int probe_read(struct xdp_md* context) {
  const void* from = io.args[1] ? NULL : io.second;
  io.results[0] = bpf_probe_read_kernel(io.first, BOUNDED(0, 0, 512), from);
  io.results[1] = bpf_probe_read_kernel_str(io.first + 512, BOUNDED(0, 0, 512), from);
  return XDP_PASS;
}
