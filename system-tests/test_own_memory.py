"""A program reads its own memory and nothing else of the dataplane's."""

import errno
import struct

from harness import wait_until
from traffic import attach, port

# Each program leaves its findings at the start of the frame.
READER = """
struct values { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1);
                __type(key, __u32); __type(value, __u64); } inner SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 2); __type(key, __u32);
         __array(values, struct values); } outer SEC(".maps") = {.values = {[1] = &inner}};
char secret[8] = "secret";
const volatile char constant[8] = "fixed";

#define WORDS __u64* words = frame_start(ctx); if ((void*)(words + 8) > frame_end(ctx)) return 0

SEC("xdp") int tell(struct xdp_md* ctx) {
  WORDS;
  words[0] = (__u64)secret;
  return XDP_PASS;
}

SEC("xdp") int fetch(struct xdp_md* ctx) {
  WORDS;
  __u64 address = words[0], word = 1;
  char text[8];
  words[0] = bpf_probe_read_kernel(&word, sizeof(word), (void*)address);
  words[1] = word;
  words[2] = bpf_probe_read_kernel_str(text, sizeof(text), (void*)address);
  words[3] = bpf_snprintf(text, sizeof(text), "%s", &address, sizeof(address));
  return XDP_PASS;
}

SEC("xdp") int own(struct xdp_md* ctx) {
  WORDS;
  __u32 zero = 0, one = 1;
  __u64 word, local = 7;
  void* nested = bpf_map_lookup_elem(&outer, &one);
  if (!nested) return XDP_ABORTED;
  const void* places[] = {&local, words + 7, secret, (void*)constant, ctx,
                          bpf_map_lookup_elem(nested, &zero)};
#pragma unroll
  for (int i = 0; i < 6; ++i) if (bpf_probe_read_kernel(&word, 8, places[i])) return XDP_DROP;
  if (bpf_xdp_adjust_tail(ctx, 64)) return XDP_DROP;
  void* start = frame_start(ctx);
  if (bpf_probe_read_kernel(&word, 8, start + 120)) return XDP_DROP;
  // The next buffer is another frame's.
  return bpf_probe_read_kernel(&word, 8, start + 4096) ? XDP_TX : XDP_DROP;
}
"""

MAP_FIELDS = """
struct bpf_map { __u32 max_entries; } __attribute__((preserve_access_index));
struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 3);
         __type(key, __u32); __type(value, __u32); } values SEC(".maps");

static long visit(struct bpf_map* map, __u32* key, __u32* value, void* unused) {
  *value = map->max_entries;
  return 0;
}

SEC("xdp") int program(struct xdp_md* ctx) { return bpf_for_each_map_elem(&values, visit, 0, 0); }
"""


def run(broker, directory, program, word=0, **options):
    frame, output = directory / "in", directory / "out"
    frame.write_bytes(struct.pack("<q", word).ljust(64, b"\0"))
    command = f"bpftool -j prog run pinned /sys/fs/bpf/{program} data_in {frame} data_out {output}"
    return broker.run(command, **options), output


def test_one_program_cannot_read_the_maps_of_another(broker, compile_bpf, tmp_path):
    for name in "first", "second":
        broker.run(f"bpftool prog loadall {compile_bpf(READER)} /sys/fs/bpf/{name}")

    def words_from(program, word=0):
        return struct.unpack_from("<4q", run(broker, tmp_path, program, word)[1].read_bytes())

    address = words_from("first/tell")[0]
    assert words_from("second/fetch", address) == (-errno.ERANGE, 0, -errno.ERANGE, 1)
    assert '"retval":3' in run(broker, tmp_path, "first/own")[0].stdout


def test_a_program_in_a_burst_reads_its_own_memory(unstarted_broker, compile_bpf):
    broker = unstarted_broker
    broker.serve("--port dp0=net_null0")
    attach(broker, "dp0", compile_bpf(READER.replace('SEC("xdp")', "static", 2)))
    wait_until(lambda: port(broker, "dp0")["counters"]["verdicts"]["tx"] > 10_000, "frames")
    verdicts = port(broker, "dp0")["counters"]["verdicts"]
    assert verdicts["drop"] == verdicts["aborted"] == 0


def test_a_callback_cannot_read_the_fields_of_its_map(broker, compile_bpf, tmp_path):
    load = f"bpftool prog load {compile_bpf(MAP_FIELDS)} /sys/fs/bpf/program"
    if broker.run(load, check=False).returncode == 0:
        assert run(broker, tmp_path, "program", check=False)[0].returncode != 0
    assert "struct bpf_map" in broker.log()
