#include "compat-tests/helpers/probe.h"

extern int bpf_dynptr_from_xdp(struct xdp_md* context, __u64 flags,
                               struct bpf_dynptr* pointer) __ksym __weak;
extern int bpf_dynptr_adjust(const struct bpf_dynptr* pointer, __u64 start,
                             __u64 end) __ksym __weak;
extern int bpf_dynptr_clone(const struct bpf_dynptr* pointer,
                            struct bpf_dynptr* clone) __ksym __weak;
extern bool bpf_dynptr_is_null(const struct bpf_dynptr* pointer) __ksym __weak;
extern bool bpf_dynptr_is_rdonly(const struct bpf_dynptr* pointer) __ksym __weak;
extern __u64 bpf_dynptr_size(const struct bpf_dynptr* pointer) __ksym __weak;
extern int bpf_dynptr_copy(struct bpf_dynptr* to, __u64 to_offset, struct bpf_dynptr* from,
                           __u64 from_offset, __u64 size) __ksym __weak;
extern int bpf_dynptr_memset(struct bpf_dynptr* pointer, __u64 offset, __u64 size,
                             __u8 value) __ksym __weak;

/* Arguments: an offset, a size, the access's flags, and those that make the dynptr. */
static __always_inline int access(struct bpf_dynptr* pointer) {
  __u64 size = BOUNDED(1, 0, 256);
  io.results[1] = bpf_dynptr_read(io.first, size, pointer, io.args[0], io.args[2]);
  io.results[2] = bpf_dynptr_write(pointer, io.args[0], io.first + 512, size, io.args[2]);
  return XDP_PASS;
}

SEC("xdp")
int memory(struct xdp_md* context) {
  struct bpf_dynptr pointer;
  io.results[0] = bpf_dynptr_from_mem(io.second, 100, io.args[3], &pointer);
  __u64* word = bpf_dynptr_data(&pointer, io.args[0], sizeof(*word));
  if (word) io.results[3] = (void*)word - (void*)io.second + 1;
  return access(&pointer);
}

SEC("xdp.frags")
int packet(struct xdp_md* context) {
  struct bpf_dynptr pointer;
  io.results[0] = bpf_dynptr_from_xdp(context, io.args[3], &pointer);
  __u64 buffer = 0;
  __u64* word = bpf_dynptr_slice(&pointer, io.args[0], &buffer, sizeof(buffer));
  if (word) io.results[3] = *word;
  io.results[4] = buffer;
  word = bpf_dynptr_slice(&pointer, io.args[0], NULL, sizeof(buffer));
  if (word) io.results[5] = *word;
  return access(&pointer);
}

SEC("xdp.frags")
int narrow(struct xdp_md* context) {
  struct bpf_dynptr whole, part;
  bpf_dynptr_from_xdp(context, io.args[2], &whole);
  io.results[0] = bpf_dynptr_clone(&whole, &part);
  io.results[1] = bpf_dynptr_adjust(&part, io.args[0], io.args[1]);
  io.results[2] = bpf_dynptr_size(&part);
  io.results[3] = bpf_dynptr_size(&whole);
  io.results[4] = bpf_dynptr_is_null(&part);
  io.results[5] = bpf_dynptr_is_rdonly(&part);
  io.results[6] = bpf_dynptr_read(io.first, 4, &part, 1, 0);
  return XDP_PASS;
}

SEC("xdp.frags")
int copy_and_fill(struct xdp_md* context) {
  struct bpf_dynptr frame, buffer;
  bpf_dynptr_from_xdp(context, 0, &frame);
  bpf_dynptr_from_mem(io.first, TEXT_SIZE, 0, &buffer);
  io.results[0] = bpf_dynptr_copy(&buffer, 0, &frame, io.args[0], io.args[2]);
  io.results[1] = bpf_dynptr_copy(&frame, io.args[1], &frame, io.args[0], io.args[2]);
  io.results[2] = bpf_dynptr_memset(&frame, io.args[0], io.args[2], 0xa5);
  io.results[3] = bpf_dynptr_copy(&frame, io.args[0] + 1, &buffer, 2, io.args[2]);
  return XDP_PASS;
}
