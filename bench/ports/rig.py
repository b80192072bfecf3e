"""What the parts of the benchmark share: namespaces, a broker, and the counting programs."""

import contextlib
import io
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import BUILD, Broker, Namespace
from harness.commands import Finished

PROGRAMS = BUILD / "bench/ports/counting.bpf.o"
TRAFFIC = BUILD / "bench/ports/bench-traffic"
GENERATOR_CPU, WORKER_CPU = sorted(os.sched_getaffinity(0))[:2]

# Runs a command on the kernel, or under a broker.
Runner = Callable[[str], Finished]


@contextlib.contextmanager
def namespaces() -> Iterator[tuple[Namespace, Namespace]]:
    """The host and its peer."""
    with contextlib.closing(Namespace()) as host, contextlib.closing(Namespace()) as peer:
        yield host, peer


@contextlib.contextmanager
def serving(host: Namespace, arguments: str, cpus: str = str(WORKER_CPU)) -> Iterator[Broker]:
    broker = Broker(host)
    try:
        broker.serve(f"--cpus {cpus} {arguments}")
        yield broker
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            broker.close()


def attach(run: Runner, interface: str, program: str, mode: str = "xdp") -> None:
    run(f"bpftool prog loadall {PROGRAMS} /sys/fs/bpf/programs pinmaps /sys/fs/bpf/maps")
    run(f"ip link set dev {interface} {mode} pinned /sys/fs/bpf/programs/{program}")


def counts(run: Runner) -> list[int]:
    """What the attached program has counted on each CPU."""
    (entry,) = json.loads(run("bpftool -j map dump pinned /sys/fs/bpf/maps/counts").stdout)
    return [int(each["value"]) for each in entry["formatted"]["values"]]


def rate_of(read: Callable[[], int], seconds: float) -> float:
    """Millions a second by which a counter grows. It is taken to be read midway through `read`."""

    def sample() -> tuple[float, int]:
        start = time.monotonic()
        value = read()
        return (start + time.monotonic()) / 2, value

    first = sample()
    time.sleep(seconds)
    last = sample()
    return (last[1] - first[1]) / (last[0] - first[0]) / 1e6


def generate(where: Namespace, arguments: str) -> list[float]:
    done = where.run(f"taskset -c {GENERATOR_CPU} {TRAFFIC} {arguments}", timeout=600)
    return [float(word) for word in done.stdout.split()]


def pids_of(broker: Broker | None) -> list[int]:
    return list(broker.status()["pids"].values()) if broker else []


def resident_kib(pids: list[int]) -> int:
    """Memory that is not a file's."""
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem")))


def tcp_gigabits(sender: Namespace, receiver: Namespace, address: str, seconds: float) -> float:
    """One stream, with nothing pinned but the worker."""
    with (
        receiver.socket(socket.AF_INET, socket.SOCK_STREAM) as listener,
        sender.socket(socket.AF_INET, socket.SOCK_STREAM) as client,
    ):
        listener.bind((address, 0))
        listener.listen()
        client.connect(listener.getsockname())
        start = time.monotonic()

        def send() -> None:
            block = bytes(1 << 20)
            while time.monotonic() < start + seconds:
                client.sendall(block)
            client.shutdown(socket.SHUT_WR)

        threading.Thread(target=send).start()
        total, space = 0, bytearray(1 << 20)
        with listener.accept()[0] as server:
            while size := server.recv_into(space):
                total += size
    return total * 8 / (time.monotonic() - start) / 1e9
