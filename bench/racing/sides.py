"""The two sides of the race, each on a wire of its own."""

import contextlib
import ctypes
import io
import mmap
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, Broker, Namespace, wait_until
from harness.commands import Command, words

TOOLS = BUILD / "bench/racing"
CPUS = sorted(os.sched_getaffinity(0))[:2][::-1]
MOST_QUEUES = 8
GATEWAYS = 16
CHECKED_FRAMES = 1 << 18
ENDLESS = (1 << 64) - 1


@dataclass(frozen=True)
class Work:
    name: str  # As race-load and race-by-hand know it.
    flows: int = 16384
    entries: int = 0
    workers: int = 1


class Lane(ctypes.Structure):
    """As in wire.cpp."""

    _fields_ = [
        *((name, ctypes.c_uint64) for name in ("flows", "scatters", "limit", "digested")),
        *((name, ctypes.c_uint64) for name in ("received", "sent", "digest")),
        ("padding", ctypes.c_uint64 * 9),
    ]


class Wire:
    """It brings no frames until it is told to."""

    def __init__(self, folder: Path, work: Work) -> None:
        self.plugin = shutil.copy(TOOLS / "librace-wire.so", folder)
        path = folder / "wire"
        path.write_bytes(bytes(ctypes.sizeof(Lane) * MOST_QUEUES))
        with path.open("r+b") as file:
            lanes = (Lane * MOST_QUEUES).from_buffer(mmap.mmap(file.fileno(), 0))
        self.lanes = lanes[: work.workers]
        self.setting = f"RACE_WIRE={path}"
        for lane in self.lanes:
            lane.flows, lane.scatters = work.flows, work.name == "router"

    def received(self) -> int:
        return sum(lane.received for lane in self.lanes)

    def sent(self) -> int:
        return sum(lane.sent for lane in self.lanes)

    def bring(self, frames: int) -> None:
        """That many more on each queue, and waits until they have been dealt with."""
        for lane in self.lanes:
            lane.limit = lane.received + frames
        wait_until(lambda: all(x.received == x.limit for x in self.lanes), "the frames", 30)
        time.sleep(0.05)

    def digest(self) -> tuple[int, int]:
        """Of what is sent for the next frames, and how many that are."""
        lane = self.lanes[0]
        before, lane.digest, lane.digested = lane.sent, 0, ENDLESS
        self.bring(CHECKED_FRAMES)
        lane.digested = 0
        return lane.digest, lane.sent - before


@dataclass
class Side:
    """A forwarder. During a race it is stopped except in its turns."""

    pid: int
    wire: Wire
    is_supervised: bool = False
    digest: tuple[int, int] = (0, 0)

    def warm_up(self, work: Work) -> None:
        self.digest = self.wire.digest()
        assert self.digest[1] > CHECKED_FRAMES / 2, f"{work} sent only {self.digest[1]} frames"
        self.wire.bring(min(8 * work.flows, 8_000_000))
        self.rest()

    def rest(self) -> None:
        """For longer than a race's turn. A dataplane that stays stopped is taken for hung."""
        os.kill(self.pid, signal.SIGSTOP)
        if self.is_supervised:
            for lane in self.wire.lanes:
                lane.limit = lane.received + CHECKED_FRAMES  # It may be within a burst.
            os.kill(self.pid, signal.SIGCONT)

    def get_set(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)
        for lane in self.wire.lanes:
            lane.limit = ENDLESS

    def take_turn(self, seconds: float) -> float:
        """In Mpps."""
        os.kill(self.pid, signal.SIGCONT)
        time.sleep(seconds / 4)
        start, before = time.monotonic(), self.wire.received()
        time.sleep(seconds)
        rate = (self.wire.received() - before) / (time.monotonic() - start) / 1e6
        os.kill(self.pid, signal.SIGSTOP)
        return rate


@contextlib.contextmanager
def stage(work: Work) -> Iterator[tuple[Namespace, Wire]]:
    # DPDK wants its plugins where not everyone can write, which rules out /tmp.
    with (
        tempfile.TemporaryDirectory(prefix="xdp-broker-race-", dir="/var/lib") as folder,
        contextlib.closing(Namespace()) as host,
    ):
        yield host, Wire(Path(folder), work)


@contextlib.contextmanager
def by_hand(work: Work, options: str = "") -> Iterator[Side]:
    with stage(work) as (host, wire):
        process = host.start(
            f"env {wire.setting} {TOOLS}/race-by-hand --lcores 0@{CPUS[0]} --no-huge -m 64 "
            f"--no-pci --no-shconf --no-telemetry --iova-mode=va --log-level=error "
            f"-d {wire.plugin} --vdev net_null0 {options} -- {work.name} {work.entries}",
            stderr=subprocess.STDOUT,
        )
        assert process.stdout
        said = process.stdout.readline()
        assert said == "ready\n", said
        side = Side(process.pid, wire)
        side.warm_up(work)
        yield side


class WiredBroker(Broker):
    def __init__(self, home: Namespace, wire: Wire, build: Path) -> None:
        super().__init__(home)
        self.executable = build / "xdp-broker"
        self.prefix = ["env", wire.setting]

    def command(self, arguments: Command) -> list[str]:
        return ["env", f"XDP_BROKER_DIR={self.directory}", str(self.executable), *words(arguments)]


def add_routes(host: Namespace, count: int) -> None:
    steps = ["link set dp0 address 02:00:00:00:00:01", "address add 10.0.0.1/24 dev dp0"]
    for index in range(GATEWAYS):
        steps.append(f"neighbour add 10.0.0.{10 + index} lladdr 02:00:00:00:01:{index:02x} dev dp0")
    host.run("ip -batch -", stdin="\n".join(steps))
    host.run("sysctl net.ipv4.ip_forward=1")
    host.run(f"{TOOLS}/race-load routes {count} dp0")


def load_example(broker: Broker, work: Work) -> None:
    if work.name == "router":
        add_routes(broker.home, work.entries)
    broker.run(f"{TOOLS}/race-load {work.name} {work.entries} dp0", timeout=120)


@contextlib.contextmanager
def brokered(
    work: Work, build: Path = BUILD, load: Callable[[Broker, Work], None] = load_example
) -> Iterator[Side]:
    with stage(work) as (host, wire):
        # The stack's own frames would enter the digest.
        host.run("sysctl net.ipv6.conf.default.disable_ipv6=1")
        broker = WiredBroker(host, wire, build)
        try:
            cpus = ",".join(map(str, CPUS[: work.workers]))
            broker.serve(f"--cpus {cpus} --port dp0=net_null0 --eal-arg=-d{wire.plugin}")
            load(broker, work)
            side = Side(broker.status()["pids"]["dataplane"], wire, is_supervised=True)
            try:
                side.warm_up(work)
                yield side
            finally:
                os.kill(side.pid, signal.SIGCONT)
        except BaseException:
            print(broker.log())
            raise
        finally:
            with contextlib.redirect_stdout(io.StringIO()):
                broker.close()
