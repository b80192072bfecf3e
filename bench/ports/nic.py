"""Checks the four verdicts on PORT, and measures the broker beside the kernel's XDP.

OTHER is a second port of this machine, joined to PORT by a cable. It sends the traffic. Both are
taken into namespaces for about a minute, so they must be unused. Without them, a veth pair serves.
"""

import argparse
import contextlib
import json
import os
import select
import signal
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pages
from harness import Namespace, connect, patiently
from harness.commands import execute
from rig import (
    PROGRAMS,
    TRAFFIC,
    WORKER_CPU,
    Runner,
    counts,
    generate,
    namespaces,
    serving,
    tcp_gigabits,
)
from traffic import frame_socket, numbered_frame, port

DROP, PASS, TX, REDIRECT = 1, 2, 3, 4
VERDICTS = {"XDP_DROP": DROP, "XDP_PASS": PASS, "XDP_TX": TX, "XDP_REDIRECT": REDIRECT}
SIZES = [60, 61, 128, 512, 1000, 1513, 1514] * 4
SENDING_CPUS = sorted(os.sched_getaffinity(0) - {WORKER_CPU})[:8]


class Unusable(Exception):
    pass


def describe_unused(name: str) -> Any:
    shown = execute(["ip", "-j", "address", "show", "dev", name], check=False)
    if shown.returncode != 0:
        raise Unusable(f"there is no interface {name}")
    (link,) = json.loads(shown.stdout)
    if link["link_type"] != "ether":
        raise Unusable(f"{name} is not Ethernet")
    uses = {
        "an address": any(each["scope"] != "link" for each in link["addr_info"]),
        "an XDP program": "xdp" in link,
        "a device above it": any(
            file.startswith("upper_") for file in os.listdir(f"/sys/class/net/{link['ifname']}")
        ),
        "a route": any(
            route.get("protocol") != "kernel"
            for family in ("-4", "-6")
            for route in json.loads(
                execute(["ip", "-j", family, "route", "show", "dev", name]).stdout
            )
        ),
    }
    for use in filter(uses.get, uses):
        raise Unusable(f"{name} has {use}, so it may be in use; remove that or choose another")
    return link


@contextlib.contextmanager
def borrowed(link: Any, where: Namespace, end: int) -> Iterator[None]:
    """As the end of a pair from `connect`: v0 is end 1, and v1 is end 2."""
    name = f"v{end - 1}"
    execute(f"ip link set dev {link['ifname']} netns {where.pid}")
    try:
        where.run(f"ip link set dev {link['ifname']} name {name}")
        where.run(f"ip link set dev {name} address 02:00:00:00:00:0{end} mtu 1500 up")
        where.run(f"ip address add 10.0.0.{end}/24 dev {name}")
        yield
    finally:
        where.run(f"ip link set dev {name} down xdp off", check=False)
        where.run(f"ip link set dev {name} name {link['ifname']}", check=False)
        where.run(f"ip link set dev {link['ifname']} netns {os.getpid()}", check=False)
        state = "up" if "UP" in link["flags"] else "down"
        execute(
            f"ip link set dev {link['ifname']} address {link['address']} mtu {link['mtu']} {state}"
        )


def arrivals(at: socket.socket, expected: int) -> list[bytes]:
    """Waits a little longer than it takes, for any that should not come."""
    frames: list[bytes] = []
    while select.select([at], [], [], patiently(1 if len(frames) < expected else 0.05))[0]:
        frames.append(at.recv(2000))
    return frames


@dataclass
class Trial:
    host: Namespace
    peer: Namespace
    run: Runner
    seconds: float

    def use(self, program: str, peers_program: str = "pass") -> None:
        self.run(f"ip -force link set dev v0 xdp pinned /sys/fs/bpf/programs/{program}")
        self.peer.run(f"ip -force link set dev v1 xdp pinned /sys/fs/bpf/programs/{peers_program}")

    def check(self, verdict: int) -> str:
        sent = [numbered_frame(verdict << 24 | at, size) for at, size in enumerate(SIZES)]
        before = sum(counts(self.run))
        with frame_socket(self.peer, "v1") as wire, frame_socket(self.host, "v0") as stack:
            for frame in sent:
                wire.send(frame)
            for place, at, verdicts in ("stack", stack, [PASS]), ("wire", wire, [TX, REDIRECT]):
                expected = sent if verdict in verdicts else []
                got = arrivals(at, len(expected))
                if sorted(got) != expected:
                    return f"WRONG: the {place} got {len(got)} of {len(expected)}, or other bytes"
        seen = sum(counts(self.run)) - before
        return "ok" if seen == len(sent) else f"WRONG: the program saw {seen} of {len(sent)}"

    def flood(self, counter: Runner) -> str:
        before = sum(counts(counter))
        senders = [
            self.peer.start(f"taskset -c {cpu} {TRAFFIC} flood v1 {self.seconds}")
            for cpu in SENDING_CPUS
        ]
        sent = sum(int(sender.communicate()[0].split()[0]) for sender in senders)
        got = sum(counts(counter)) - before
        return f"{got / self.seconds / 1e6:.3f} of {sent / self.seconds / 1e6:.3f}"

    def start(self) -> None:
        self.run(f"bpftool prog loadall {PROGRAMS} /sys/fs/bpf/programs pinmaps /sys/fs/bpf/maps")
        self.use("obey")
        if not self.peer.ping("10.0.0.1", timeout=30):
            raise Unusable("no ping crosses from OTHER to PORT; check the cable")

    def results(self) -> dict[str, str]:
        results = {name: self.check(verdict) for name, verdict in VERDICTS.items()}
        tcp = tcp_gigabits(self.peer, self.host, "10.0.0.1", self.seconds)
        results["TCP through XDP_PASS, Gbit/s"] = f"{tcp:.2f}"
        self.use("swap")
        results["Round trip, median µs"] = f"{generate(self.peer, 'echo v1 1000')[0] / 1000:.1f}"
        self.use("drop")
        results["Dropped, Mpps of those sent"] = self.flood(self.run)
        self.use("swap", "drop")
        results["Sent back, Mpps of those sent"] = self.flood(self.peer.run)
        self.run("ip link set dev v0 xdp off")
        return results


def compare(host: Namespace, peer: Namespace, options: argparse.Namespace) -> bool:
    # A kernel's XDP_TX reaches a veth only if that has a program too.
    peer.run(f"bpftool prog loadall {PROGRAMS} /sys/fs/bpf/programs pinmaps /sys/fs/bpf/maps")
    trial = Trial(host, peer, host.run, options.seconds)
    trial.start()
    mode = "native" if host.json("ip -j link show v0")[0]["xdp"]["mode"] == 1 else "generic"
    kernel = {"Mode": mode, **trial.results()}

    with serving(host, "--always-spin" if options.always_spin else "") as broker:
        trial.run = broker.run
        trial.start()
        status = port(broker, "v0")
        mode = f"{status['steering']}, {'zero-copy' if status['zero_copy'] else 'copying'}"
        ours = {"Mode": mode, **trial.results()}
        log = broker.log()

    rows = [[title, kernel[title], ours[title]] for title in kernel]
    print(pages.describe_machine())
    print(pages.markdown_table(["", "Kernel", "Broker"], rows))
    print(*(line for line in log.splitlines() if " v0: " in line), sep="\n")
    return all(ours[name] == "ok" for name in VERDICTS)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/nic", description=__doc__)
    parser.add_argument("port", nargs="?", metavar="PORT")
    parser.add_argument("other", nargs="?", metavar="OTHER")
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement (2)")
    parser.add_argument("--always-spin", action="store_true", help="as for `serve`")
    options = parser.parse_args()
    if not 0 < options.seconds <= 300:
        parser.error("--seconds must be above 0, and 300 at most")
    # So that the ports are given back.
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        links = [describe_unused(name) for name in (options.port, options.other) if name]
        if links and len({link["ifindex"] for link in links}) != 2:
            parser.error("name two different ports, or none")
        with namespaces() as (host, peer), contextlib.ExitStack() as loans:
            if links:
                loans.enter_context(borrowed(links[0], host, 1))
                loans.enter_context(borrowed(links[1], peer, 2))
            else:
                connect(host, peer)
            return 0 if compare(host, peer, options) else 1
    except (Unusable, AssertionError) as error:
        print(f"bench/nic: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
