"""A burst gives what its frames would give one by one, however it is staged."""

from harness import wait_until
from traffic import attach, port

# The verifier knows what the atomic returns, and so never checks the read of `missing`.
DEAD_BRANCH = """
struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 4);
         __type(key, __u32); __type(value, __u32); } empty SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 65536);
         __type(key, __u32); __type(value, __u32); } flows SEC(".maps");

SEC("xdp") int program(struct xdp_md* ctx) {
  __u32 key = 0;
  __u64 slot = 1;
  volatile __u32* missing = bpf_map_lookup_elem(&empty, &key);
  asm volatile("" : : "r"(&slot) : "memory");
  if (__sync_fetch_and_add(&slot, 1) != 1) key = *missing;
  return bpf_map_lookup_elem(&flows, &key) ? XDP_PASS : XDP_DROP;
}
"""


def test_the_scout_stays_out_of_code_that_was_never_verified(unstarted_broker, compile_bpf):
    broker = unstarted_broker
    broker.serve("--port dp0=net_null0")
    dataplane = broker.status()["pids"]["dataplane"]
    attach(broker, "dp0", compile_bpf(DEAD_BRANCH))
    wait_until(lambda: port(broker, "dp0")["counters"]["verdicts"]["drop"] > 1_000_000, "frames")
    assert broker.status()["pids"]["dataplane"] == dataplane
