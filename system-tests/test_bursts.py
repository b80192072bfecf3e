"""A burst gives what its frames would give one by one, however it is staged."""

import contextlib
import functools
import json
import os
import random
import struct

import pytest
import random_programs
from harness import Broker, connect, wait_until
from harness.processes import paused
from traffic import attach, cable, frame_socket, numbered_frame, port

FIRST_SEED = int(os.environ.get("BURST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("BURST_PROGRAMS", "12")))
CPU = min(os.sched_getaffinity(0))
PINS = "/sys/fs/bpf/maps"
# A worker tries another of its ten plans for scouting on each of its first trains.
TRAINS = 12
# Of a train. All wait in a port's ring at once.
FRAMES = 150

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


def frames_for(chance):
    """Of so few flows that every burst has each several times. Two markers come last."""
    header = numbered_frame(0)[:14]
    return [
        header + struct.pack("<HI", mark, chance.randrange(12)) + chance.randbytes(size)
        for mark in [0] * FRAMES + [random_programs.LAST_PASSED, random_programs.LAST_RETURNED]
        for size in [chance.randrange(60, 200)]
    ]


def frames_before(last, receiver):
    return list(iter(lambda: receiver.recv(2048), last))


def contents(run, name):
    """Summed over the CPUs."""
    entries = [
        each["formatted"]
        for each in json.loads(run(f"bpftool -j map dump pinned {PINS}/{name}").stdout)
    ]
    return {
        str(entry["key"]): sum(each["value"] for each in entry.get("values", [entry]))
        for entry in entries
    }


@contextlib.contextmanager
def on_one_cpu():
    """The kernel runs the program where the frame is sent, and each CPU has values of its own."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CPU})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def outcome(run, host, peer, interface, program, trains, while_sending):
    (link,) = host.json(f"ip -j link show {interface}")
    ifindex = " ".join(map(str, struct.pack("<I", link["ifindex"])))
    run(f"bpftool prog loadall {program} /sys/fs/bpf/code pinmaps {PINS}")
    run(f"bpftool map update pinned {PINS}/ports key 0 0 0 0 value {ifindex}")
    run(f"ip link set dev {interface} xdp pinned /sys/fs/bpf/code/program")
    with frame_socket(peer, "v1") as wire, frame_socket(host, interface) as stack:
        passed, returned = [], []
        for frames in trains:
            with while_sending():
                for frame in frames:
                    wire.send(frame)
            passed += frames_before(frames[-2], stack)
            returned += frames_before(frames[-1], wire)
    maps = {name: contents(run, name) for name in random_programs.COMPARED_MAPS}
    return {"passed": passed, "returned": returned, **maps}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_does_in_bursts_what_it_does_in_the_kernel(
    seed, new_namespace, compile_bpf
):
    program, chance = compile_bpf(random_programs.source(seed)), random.Random(seed)
    trains = [frames_for(chance) for _ in range(TRAINS)]
    host, peer = new_namespace(), new_namespace()
    connect(host, peer).accept_xdp_frames()
    # A stray frame on another CPU makes the kernel poll several at once, and it then sends those
    # for XDP_TX and the redirected ones in separate batches.
    peer.run("sysctl net.ipv6.conf.v1.disable_ipv6=1")
    expected = outcome(host.run, host, peer, "v0", program, trains, on_one_cpu)
    assert expected["passed"] or expected["returned"]

    for interface in "v0", "dp0":
        host, peer = new_namespace(), new_namespace()
        with contextlib.closing(Broker(host)) as broker:
            ports = cable(host, peer, 0)
            broker.serve(f"--cpus {CPU} {ports if interface == 'dp0' else ''}")
            pause = functools.partial(paused, broker.status()["pids"]["dataplane"])
            found = outcome(broker.run, host, peer, interface, program, trains, pause)
            for part, value in expected.items():
                assert found[part] == value, (part, port(broker, interface)["counters"])
