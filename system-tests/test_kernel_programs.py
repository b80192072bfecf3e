"""Programs that run in the kernel beside the dataplane's, and XDP programs that fall back to it."""

import pytest
from harness import RESTARTS, example, wait_until
from traffic import attach, frame_socket, numbered_frame

# XDP counts test frames in `counts[0]`, and tc adds what `step` holds to `counts[1]`.
MIXED = """
#define SHARED(name, kind) struct { __uint(type, kind); __uint(max_entries, 2); \\
  __type(key, __u32); __type(value, __u32); __uint(pinning, LIBBPF_PIN_BY_NAME); } name SEC(".maps")
SHARED(counts, COUNTS_TYPE);
SHARED(step, BPF_MAP_TYPE_HASH);

static __always_inline void count(__u32 key) {
  __u32 *counter = bpf_map_lookup_elem(&counts, &key), *by = bpf_map_lookup_elem(&step, &(int){0});
  if (counter && by) __sync_fetch_and_add(counter, *by);
}
SEC("xdp") int early(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  if ((void*)(ethernet + 1) <= frame_end(ctx) && ethernet->h_proto == bpf_htons(0x88b5)) count(0);
  return XDP_PASS;
}
SEC("tc") int late(struct __sk_buff* skb) {
  if (skb->protocol == bpf_htons(0x88b5)) count(1);
  return 0;
}
"""
PINS = "/sys/fs/bpf/tc/globals"

NEEDS_SOCKETS = """
SEC("xdp") int guard(struct xdp_md* ctx) {
  struct bpf_sock_tuple tuple = {};
  struct bpf_sock* socket = bpf_sk_lookup_udp(ctx, &tuple, sizeof(tuple.ipv4), -1, 0);
  if (socket) bpf_sk_release(socket);
  return XDP_DROP;
}
"""


def attach_both(broker, compile_bpf, counts_type, **options):
    program = compile_bpf(MIXED.replace("COUNTS_TYPE", counts_type))
    attach(broker, "v0", program)
    broker.run("tc qdisc add dev v0 clsact")
    return broker.run(f"tc filter add dev v0 ingress bpf da obj {program} sec tc", **options)


def test_shared_maps_stay_coherent_through_every_kind_of_restart(broker, veth, compile_bpf):
    attach_both(broker, compile_bpf, "BPF_MAP_TYPE_ARRAY")
    status = broker.status()
    places = {program["name"]: program["runs_in"] for program in status["programs"]}
    assert places == {"early": "dataplane", "late": "kernel"}
    ways = {each["name"]: each["shared_with_kernel"] for each in status["maps"]}
    assert (ways["counts"], ways["step"]) == ("one memory", "mirrored")

    total = 0
    with frame_socket(veth.peer, "v1") as wire, frame_socket(veth.host, "v0") as stack:
        for step, restart in enumerate([None, *RESTARTS], start=1):
            if restart:
                broker.restart(restart)
                assert veth.peer.ping(veth.address)
            broker.run(f"bpftool map update pinned {PINS}/step key 0 0 0 0 value {step} 0 0 0")
            wire.send(numbered_frame(step))
            assert stack.recv(100) == numbered_frame(step)
            total += step
            counts = broker.json(f"bpftool -j map dump pinned {PINS}/counts")
            assert [each["formatted"]["value"] for each in counts] == [total, total], restart

    broker.run("tc qdisc del dev v0 clsact")
    wait_until(lambda: len(broker.status()["programs"]) == 1, "the tc program to go")


def test_a_hash_that_both_write_is_refused_by_name(broker, veth, compile_bpf):
    refused = attach_both(broker, compile_bpf, "BPF_MAP_TYPE_HASH", check=False)
    assert refused.returncode != 0
    assert "map 'counts' cannot be shared" in refused.stderr
    assert "map 'counts' cannot be shared" in broker.status()["refusals"][0]["reason"]


def test_the_kernels_own_objects_show_and_the_brokers_plumbing_does_not(broker, veth):
    attach(broker, "v0", example("drop"))
    broker.home.run(f"bpftool prog load {example('pass')} /sys/fs/bpf/outside")
    outside = broker.home.json("bpftool -j prog show pinned /sys/fs/bpf/outside")
    programs = broker.json("bpftool -j prog show")
    assert outside["id"] in [program["id"] for program in programs]
    assert not [each for each in programs if each.get("name", "").startswith("xb_")]
    refused = broker.run(f"bpftool net attach xdp id {outside['id']} dev lo", check=False)
    assert refused.returncode != 0


def test_a_program_falls_back_to_the_kernel_and_says_so(unstarted_broker, veth, compile_bpf):
    broker = unstarted_broker
    broker.serve("--kernel-fallback --metrics 9464")
    attach(broker, "v0", compile_bpf(NEEDS_SOCKETS))
    for restart in None, "gracefully":
        if restart:
            broker.restart(restart)
        assert not veth.peer.ping(veth.address, timeout=1)
        (program,) = broker.status()["programs"]
        assert program["runs_in"] == "kernel" and "bpf_sk_lookup_udp" in program["fallback"]
    assert broker.json("ip -j link show v0")[0]["xdp"]["prog"]["id"] == program["id"]
    assert "runs in the KERNEL" in broker.cli("status").stdout
    assert "'guard' falls back to the kernel" in broker.log()
    metrics = broker.home.run("busybox wget -qO- http://127.0.0.1:9464/metrics").stdout
    assert "fallback_programs 1" in metrics

    broker.run("ip link set dev v0 xdp off")
    assert "xdp" not in broker.home.json("ip -j link show v0")[0]
    wait_until(lambda: veth.peer.ping(veth.address), "traffic to pass")
    attach(broker, "v0", example("drop"))
    wait_until(lambda: [each["runs_in"] for each in broker.status()["programs"]] == ["dataplane"])


@pytest.mark.parametrize(
    ("kfunc", "passes"), [("bpf_task_from_pid", True), ("bpf_iter_num_new", False)]
)
def test_a_kfunc_that_we_lack_is_absent(broker, veth, compile_bpf, kfunc, passes):
    source = f"""
    struct task_struct {{ int pid; }};
    #if !defined(bpf_for_each)  // Newer headers have it.
    struct bpf_iter_num {{ __u64 opaque; }};
    #endif
    extern struct task_struct* bpf_task_from_pid(int pid) __ksym __weak;
    extern int bpf_iter_num_new(struct bpf_iter_num* it, int start, int end) __ksym __weak;
    SEC("xdp") int probe(struct xdp_md* ctx) {{ return {kfunc} ? XDP_DROP : XDP_PASS; }}
    """
    attach(broker, "v0", compile_bpf(source))
    assert veth.peer.ping(veth.address, timeout=5 if passes else 1) == passes


@pytest.mark.parametrize("table", ["mounts", "mountinfo"])
def test_the_exact_mount_table_has_one_bpffs(broker, table):
    lines = broker.run(f"cat /proc/self/{table}", flags="--exact-procfs").stdout.splitlines()
    (ours,) = (line for line in lines if " /sys/fs/bpf " in line)
    assert ours.startswith("bpf /sys/fs/bpf bpf ") or " - bpf bpf " in ours
