"""AF_XDP ports on a veth pair, beside the kernel's native and generic XDP."""

import contextlib
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from harness import Broker, Namespace, connect
from harness.processes import cpu_seconds
from pages import markdown_table
from rig import Runner, attach, counts, generate, namespaces, pids_of, serving, tcp_gigabits

NATIVE, GENERIC, BROKER, SPINNING = "Kernel, native", "Kernel, generic", "Broker", "--always-spin"
LOADS = [1_000, 10_000, 100_000, 500_000]


@dataclass
class Setup:
    host: Namespace
    peer: Namespace
    broker: Broker | None
    run: Runner


@contextlib.contextmanager
def running(side: str, program: str) -> Iterator[Setup]:
    with namespaces() as (host, peer), contextlib.ExitStack() as stack:
        connect(host, peer)
        broker = None
        if side in (BROKER, SPINNING):
            broker = stack.enter_context(serving(host, side if side == SPINNING else ""))
        run: Runner = broker.run if broker else host.run
        attach(run, "v0", program, "xdpgeneric" if side == GENERIC else "xdpdrv")
        yield Setup(host, peer, broker, run)


def drop_rate(side: str, seconds: float) -> float:
    with running(side, "drop") as setup:
        generate(setup.peer, f"flood v1 {seconds}")
        return sum(counts(setup.run)) / seconds / 1e6


def tx_rate(side: str, seconds: float) -> float:
    """Of the frames that came back, which a program of the kernel's counts at the peer."""
    with running(side, "swap") as setup:
        attach(setup.peer.run, "v1", "drop")
        generate(setup.peer, f"flood v1 {seconds}")
        return sum(counts(setup.peer.run)) / seconds / 1e6


def tcp_rate(side: str, seconds: float) -> float:
    with running(side, "pass") as setup:
        return statistics.median(
            tcp_gigabits(setup.peer, setup.host, "10.0.0.1", seconds / 2) for _ in range(3)
        )


def rates_table(seconds: float) -> str:
    rows = []
    for title, measure in [
        ("Drop, Mpps", drop_rate),
        ("TX, Mpps", tx_rate),
        ("TCP through XDP_PASS, Gbit/s", tcp_rate),
    ]:
        native, generic, ours = (measure(side, seconds) for side in (NATIVE, GENERIC, BROKER))
        rows.append([title, *(f"{x:.2f}" for x in (native, generic, ours, ours / native))])
    return markdown_table(["Traffic", NATIVE, GENERIC, BROKER, "Ratio to native"], rows)


def latency_table(seconds: float) -> str:
    rows = []
    for side in NATIVE, GENERIC, BROKER, SPINNING:
        with running(side, "swap") as setup:
            setup.peer.run("ethtool -K v1 gro on")
            busy = generate(setup.peer, f"echo v1 {int(seconds * 10_000)}")
            sparse = generate(setup.peer, f"echo v1 {int(seconds * 1000)} 0.001")
        rows.append([title_of(side), *(f"{ns / 1000:.1f}" for ns in busy + sparse)])
    heading = ["Round trip, µs", "Back to back: median", "99%", "1 ms apart: median", "99%"]
    return markdown_table(heading, rows)


def cpu_use(setup: Setup, load: int, seconds: float) -> str:
    pids, counted = pids_of(setup.broker), sum(counts(setup.run))
    before = cpu_seconds(pids)
    sent, generator = generate(setup.peer, f"flood v1 {seconds} {load}")
    used = generator + cpu_seconds(pids) - before
    lost = 1 - (sum(counts(setup.run)) - counted) / sent
    return f"{used / seconds:.1%}" + (f", {lost:.1%} lost" if lost >= 0.0005 else "")


def cpu_table(seconds: float) -> str:
    rows = []
    for side in NATIVE, GENERIC, BROKER, SPINNING:
        with running(side, "drop") as setup:
            rows.append([title_of(side), *(cpu_use(setup, load, seconds / 2) for load in LOADS)])
    return markdown_table(["CPU use at", *(f"{load:,} pps" for load in LOADS)], rows)


def title_of(side: str) -> str:
    return f"Broker, `{side}`" if side == SPINNING else side
