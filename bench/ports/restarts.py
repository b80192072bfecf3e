"""How long `restart` pauses a port: the longest time between two frames that its program sees."""

import json
import statistics
import time

from dpdk import NULL
from harness import Broker, connect
from pages import markdown_table
from rig import GENERATOR_CPU, TRAFFIC, attach, namespaces, serving

RESTARTS = 11
GAP = "pinned /sys/fs/bpf/maps/longest_gap"


def longest_gap_ms(broker: Broker, restarts: bool) -> float:
    broker.run(f"bpftool map update {GAP} key 0 0 0 0 value {'0 ' * 16}")
    time.sleep(0.2)
    if restarts:
        broker.cli("restart")
    time.sleep(0.2)
    (entry,) = json.loads(broker.run(f"bpftool -j map dump {GAP}").stdout)
    return int(entry["formatted"]["value"]["ns"]) / 1e6


def row(title: str, arguments: str, interface: str) -> list[str]:
    with namespaces() as (host, peer):
        connect(host, peer)
        with serving(host, arguments) as broker:
            attach(broker.run, interface, "time_gaps")
            if interface == "v0":
                peer.start(f"taskset -c {GENERATOR_CPU} {TRAFFIC} flood v1 120 2000")
            idle = statistics.median(longest_gap_ms(broker, False) for _ in range(3))
            gaps = [longest_gap_ms(broker, True) for _ in range(RESTARTS)]
    return [title, *(f"{ms:.0f}" for ms in (statistics.median(gaps), max(gaps), idle))]


def pauses_table(_seconds: float) -> str:
    with_dpdk = f"--port dp0={NULL}"
    rows = [
        row("DPDK on net_null", with_dpdk, "dp0"),
        row("AF_XDP on veth, beside that port", with_dpdk, "v0"),
        row("AF_XDP on veth, alone", "", "v0"),
    ]
    return markdown_table(["Port", "Median, ms", "Longest", "With no restart"], rows)
