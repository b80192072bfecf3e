"""DPDK ports beside testpmd. No NIC is involved: these measure the loop, not a wire."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median, quantiles

from harness import Namespace, connect, wait_until
from pages import markdown_table
from rig import (
    GENERATOR_CPU,
    WORKER_CPU,
    attach,
    counts,
    namespaces,
    rate_of,
    serving,
    tcp_gigabits,
)

NULL = "net_null0"
MEMIF = "net_memif0,role=server"
# Without hugepages, testpmd's default puts one mbuf on each page, where they alias in the cache.
TUNED = "--burst=64 --mp-alloc=anon --no-iova-contig"
WARM_UP_SECONDS = 0.5
ROUNDS = 31


class Testpmd:
    def __init__(self, where: Namespace, cpu: int, device: str, options: str) -> None:
        self._process = where.start(
            f"stdbuf -oL dpdk-testpmd --lcores 0@{GENERATOR_CPU},1@{cpu} --no-huge -m 256 --no-pci "
            f"--no-shconf --no-telemetry --vdev {device} -- --interactive "
            f"--no-mlockall --no-flush-rx --total-num-mbufs=4096 {options}",
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.pid = self._process.pid
        self.frames("RX")

    def tell(self, command: str) -> None:
        print(command, file=self._process.stdin, flush=True)

    def frames(self, direction: str) -> int:
        assert self._process.stdout
        self.tell("show port stats 0")
        # Earlier answers are still in the pipe, and have such lines too.
        answer = itertools.dropwhile(
            lambda line: "NIC statistics" not in line, self._process.stdout
        )
        for line in answer:
            if found := re.search(rf"{direction}-packets: (\d+)", line):
                return int(found[1])
        raise RuntimeError("testpmd has ended")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def testpmd(where: Namespace, cpu: int, device: str, options: str) -> Iterator[Testpmd]:
    with contextlib.closing(Testpmd(where, cpu, device, options)) as running:
        running.tell("start")
        time.sleep(WARM_UP_SECONDS)
        yield running


@dataclass(frozen=True)
class Side:
    """A forwarder with its traffic. It is stopped except during its turns."""

    pids: list[int]
    frames: Callable[[], int]

    def signal(self, number: int) -> None:
        for pid in self.pids:
            os.kill(pid, number)

    def take_turn(self, seconds: float) -> float:
        self.signal(signal.SIGCONT)
        time.sleep(seconds / 8)
        rate = rate_of(self.frames, seconds)
        self.signal(signal.SIGSTOP)
        return rate


@contextlib.contextmanager
def with_traffic(host: Namespace, device: str, side: Side) -> Iterator[Side]:
    with contextlib.ExitStack() as stack:
        if device == MEMIF:
            # Frames circle through a testpmd that only forwards, so none is dropped. It polls
            # before it sends: until then it has offered no buffers, and what returns is lost.
            generator = stack.enter_context(testpmd(host, GENERATOR_CPU, "net_memif0", TUNED))
            generator.tell("stop\nstart tx_first 12")
            time.sleep(WARM_UP_SECONDS)
            side = Side([*side.pids, generator.pid], lambda: generator.frames("RX"))
        side.signal(signal.SIGSTOP)
        stack.callback(side.signal, signal.SIGCONT)
        yield side


@contextlib.contextmanager
def testpmd_side(device: str, options: str) -> Iterator[Side]:
    with (
        namespaces() as (host, _),
        testpmd(host, WORKER_CPU, device, f"--forward-mode=macswap {options}") as forwarder,
        with_traffic(host, device, Side([forwarder.pid], lambda: forwarder.frames("TX"))) as side,
    ):
        yield side


@contextlib.contextmanager
def broker_side(device: str) -> Iterator[Side]:
    with namespaces() as (host, _), serving(host, f"--port dp0={device}") as broker:
        attach(broker.run, "dp0", "swap")
        worker = Side([broker.status()["pids"]["dataplane"]], lambda: sum(counts(broker.run)))
        with with_traffic(host, device, worker) as side:
            yield side


def forwarding_row(device: str, seconds: float) -> list[str]:
    """The turns are short, because the machine's speed changes every few seconds."""
    with (
        testpmd_side(device, "") as default,
        testpmd_side(device, TUNED) as tuned,
        broker_side(device) as ours,
    ):
        rounds = [
            [side.take_turn(seconds) for side in (default, tuned, ours)] for _ in range(ROUNDS)
        ]
    cells = [f"{median(rates):.1f}" for rates in zip(*rounds, strict=True)]
    for theirs in 0, 1:
        low, middle, high = quantiles(rates[2] / rates[theirs] for rates in rounds)
        cells.append(f"{middle:.2f} ({low:.2f} to {high:.2f})")
    return cells


def forwarding_table(seconds: float) -> str:
    devices = {"net_null": NULL, "memif": MEMIF}
    heading = ["Device", "testpmd, Mpps", "testpmd tuned", "Broker", "Ratio", "Ratio to tuned"]
    return markdown_table(
        heading, [[name, *forwarding_row(device, seconds / 8)] for name, device in devices.items()]
    )


def exact_rate(cpus: list[int], seconds: float) -> float:
    """Fails unless the program counted on each CPU just what the worker there says it sent."""
    with (
        namespaces() as (host, _),
        serving(host, f"--port dp0={NULL}", ",".join(map(str, cpus))) as broker,
    ):
        attach(broker.run, "dp0", "swap")
        rate = rate_of(lambda: sum(counts(broker.run)), seconds)
        broker.run("ip link set dev dp0 xdp off")
        sent = [queue["verdicts"]["tx"] for queue in broker.status()["ports"][0]["queues"]]
        counted = counts(broker.run)
        assert [counted[cpu] for cpu in cpus] == sent, f"counted {counted}, sent {sent}"
        return rate


def scaling_table(seconds: float) -> str:
    one, two = (exact_rate(cpus, seconds) for cpus in ([WORKER_CPU], [GENERATOR_CPU, WORKER_CPU]))
    rows = [["1", f"{one:.1f}", "1.00", "exact"], ["2", f"{two:.1f}", f"{two / one:.2f}", "exact"]]
    return markdown_table(["Workers", "Mpps on net_null", "Scaling", "Per-CPU totals"], rows)


def cable(host: Namespace, peer: Namespace) -> str:
    """A veth pair as the wire of a port. The host's stack ignores its own end."""
    connect(host, peer)
    host.run("ip -batch -", stdin="address flush dev v0\nlink set v0 arp off\n")
    host.run("sysctl net.ipv4.conf.v0.rp_filter=1 net.ipv6.conf.v0.disable_ipv6=1")
    peer.run("ethtool -K v1 tx off")
    return "--port dp0=net_af_packet0,iface=v0"


def stack_table(seconds: float) -> str:
    with namespaces() as (host, peer), serving(host, cable(host, peer)) as broker:
        host.run("ip address add 10.0.0.1/24 dev dp0")
        attach(broker.run, "dp0", "pass")
        wait_until(lambda: peer.ping("10.0.0.1"), "an answer to ping")
        inwards = tcp_gigabits(peer, host, "10.0.0.1", seconds)
        outwards = tcp_gigabits(host, peer, "10.0.0.2", seconds)
    heading = ["Device", "Ping", "TCP to the stack, Gbit/s", "TCP from the stack"]
    return markdown_table(
        heading, [["net_af_packet", "answered", f"{inwards:.1f}", f"{outwards:.1f}"]]
    )
