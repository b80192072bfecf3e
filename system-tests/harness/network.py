"""Network namespaces and the veth pairs between them."""

import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .commands import Command, Finished, execute, wait_until, words

CLONE_NEWNET = 0x40000000


def _setns(fd: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(fd, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


@contextlib.contextmanager
def entered(path: str) -> Iterator[None]:
    """Moves the calling thread into that network namespace."""
    with open("/proc/thread-self/ns/net") as home, open(path) as inside:
        _setns(inside.fileno())
        try:
            yield
        finally:
            _setns(home.fileno())


class Namespace:
    """A network and a mount namespace, with `lo` up and the kernel's bpffs at /sys/fs/bpf."""

    def __init__(self) -> None:
        setup = "mount -t sysfs sysfs /sys; mount -t bpf bpf /sys/fs/bpf; ip link set lo up"
        # `cat` holds the namespaces until its input closes, also if this process is killed.
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "sh", "-ec", f"{setup}; echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # After Ctrl-C, there is still something to clean up.
        )
        assert self._holder.stdout and self._holder.stdout.readline() == b"ready\n"
        self.pid = self._holder.pid
        self.path = f"/proc/{self.pid}/ns/net"
        self._started: list[subprocess.Popen[str]] = []

    def wrap(self, command: Command) -> list[str]:
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "--wd=.", *words(command)]

    def run(self, command: Command, **options: Any) -> Finished:
        """Takes execute()'s options: check, timeout and stdin."""
        return execute(self.wrap(command), **options)

    def json(self, command: Command) -> Any:
        return json.loads(self.run(command).stdout)

    def start(self, command: Command, **options: Any) -> subprocess.Popen[str]:
        """Runs a command in the background until close(). Takes Popen's options."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        process = subprocess.Popen(self.wrap(command), text=True, start_new_session=True, **options)
        self._started.append(process)
        return process

    def ping(self, address: str, timeout: int = 5) -> bool:
        """Whether a ping is answered within the time, with several tries."""
        deadline = time.monotonic() + timeout
        while True:
            done = self.run(f"ping -n -c 1 -i 0.2 -w {timeout} {address}", check=False)
            # ping gives up when ARP does, which is before a NIC's link is up.
            if "Host Unreachable" not in done.stdout or time.monotonic() > deadline:
                return done.returncode == 0

    def entered(self) -> contextlib.AbstractContextManager[None]:
        return entered(self.path)

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        with self.entered():
            made = socket.socket(family, kind, protocol)
        made.settimeout(10)
        return made

    def close(self) -> None:
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if self._holder.poll() is None:
            self._holder.communicate()


@dataclass
class Veth:
    """`name` in `host` has the addresses .1 and ::1, and `peer_name` in `peer` .2 and ::2."""

    host: Namespace
    peer: Namespace
    name: str
    peer_name: str
    address: str
    peer_address: str
    address6: str
    peer_address6: str

    def accept_xdp_frames(self) -> None:
        """The kernel's own XDP_TX reaches a veth peer only if that polls, as it does for GRO."""
        self.peer.run(f"ethtool -K {self.peer_name} gro on")


def connect(host: Namespace, peer: Namespace, number: int = 0, options: str = "") -> Veth:
    """Pair 0 is v0 and v1 on 10.0.0.0/24 and fd00:0::/64; pair 1 is v2 and v3 on 10.0.1.0/24."""
    v4, v6 = f"10.0.{number}.", f"fd00:{number}::"
    names = f"v{2 * number}", f"v{2 * number + 1}"
    veth = Veth(host, peer, *names, f"{v4}1", f"{v4}2", f"{v6}1", f"{v6}2")
    mac = f"address 02:00:00:00:{number:02x}"
    host.run(
        f"ip link add {veth.name} {mac}:01 {options} type veth "
        f"peer name {veth.peer_name} {mac}:02 {options} netns {peer.pid}"
    )
    for end, side, name in (1, host, veth.name), (2, peer, veth.peer_name):
        side.run(
            "ip -batch -",
            stdin=f"address add {v4}{end}/24 dev {name}\n"
            f"address add {v6}{end}/64 dev {name} nodad\n"
            f"link set {name} up\n",
        )
    wait_until(lambda: "state UP" in host.run(f"ip link show {veth.name}").stdout, "the carrier")
    wait_until(
        lambda: "state UP" in peer.run(f"ip link show {veth.peer_name}").stdout, "the carrier"
    )
    return veth
