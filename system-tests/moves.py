"""Moving interfaces between namespaces, and seeing what gets through meanwhile."""

import os
import socket

import pytest
from harness import Broker, Namespace
from traffic import TEST_ETHER_TYPE, counts_by_cpu, numbered_frame

needs_inherited_sockets = pytest.mark.skipif(
    tuple(map(int, os.uname().release.split(".")[:2])) < (6, 4), reason="needs Linux 6.4"
)


def drain(receiver: socket.socket) -> list[bytes]:
    frames = []
    receiver.setblocking(False)
    try:
        while True:
            frames.append(receiver.recv(2000))
    except BlockingIOError:
        receiver.settimeout(10)
    return frames


def bring(interface: str, source: Namespace, target: Namespace) -> None:
    source.run(f"ip link set {interface} netns {target.pid}")
    target.run(f"ip link set {interface} up")


def arrivals_in(namespace: Namespace) -> socket.socket:
    """Receives test frames from any interface."""
    return namespace.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(TEST_ETHER_TYPE))


def dropped_in(broker: Broker, where: Namespace, wire: socket.socket) -> bool:
    """Whether the program sees frames, and the interface in that namespace shows it."""
    before = sum(counts_by_cpu(broker))
    wire.send(numbered_frame(0))
    shown = broker.json("ip -d -j link show v0", where)[0].get("xdp", {}).get("prog", {})
    return shown.get("name") == "count" and sum(counts_by_cpu(broker)) > before
