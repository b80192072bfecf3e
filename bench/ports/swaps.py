"""Replacing the program under traffic."""

from dpdk import cable
from harness import Broker, Namespace, connect
from pages import markdown_table
from rig import TRAFFIC, namespaces, pids_of, resident_kib, serving


def swap(broker: Broker, interface: str, count: int) -> int:
    """Returns the frames that went through. Fails if any was lost or out of order."""
    output = broker.run(f"{TRAFFIC} swap v1 {interface} {count}", timeout=1000).stdout
    sent, received, out_of_order = map(int, output.split())
    assert (received, out_of_order) == (sent, 0), f"sent, received, out of order: {output}"
    return sent


def row(title: str, host: Namespace, interface: str, arguments: str, count: int) -> list[str]:
    with serving(host, arguments) as broker:
        # The first run lets heaps and caches reach their size.
        swap(broker, interface, count)
        before = resident_kib(pids_of(broker))
        frames = swap(broker, interface, count)
        growth = resident_kib(pids_of(broker)) - before
    return [title, f"{count:,}", f"{frames:,}", "0", "0", str(growth)]


def swaps_table(seconds: float) -> str:
    count = int(seconds * 500)
    with namespaces() as (host, _):
        connect(host, host)
        rows = [row("AF_XDP on veth", host, "v0", "", count)]
    with namespaces() as (host, _):
        rows.append(row("DPDK net_af_packet", host, "dp0", cable(host, host), count))
    heading = ["Port", "New programs", "Frames", "Lost", "Out of order", "Memory growth, KiB"]
    return markdown_table(heading, rows)
