"""examples/router between two namespaces, by the routes of a third."""

import os
import signal
import socket
import threading

import pytest
from harness import connect, example

SERVICE = {socket.AF_INET: "10.9.0.1", socket.AF_INET6: "fd99::1"}


def as_bytes(number):
    return " ".join(str(byte) for byte in number.to_bytes(4, "little"))


def forwarded_by_program(broker):
    entry = broker.json("bpftool -j map dump name router_frames")[0]["formatted"]
    return sum(cpu["value"] for cpu in entry["values"])


def forwarded_by_kernel(router):
    counters = router.json("nstat -asjz IpForwDatagrams Ip6OutForwDatagrams")["kernel"]
    return sum(counters.values())


def transfer(client, server, family, size=2_000_000):
    """Sends over TCP to the service address, which must lead to `server`."""
    payload = os.urandom(size)
    with (
        server.socket(family, socket.SOCK_STREAM) as listener,
        client.socket(family, socket.SOCK_STREAM) as sender,
    ):
        listener.bind((SERVICE[family], 0))
        listener.listen()
        sender.connect(listener.getsockname()[:2])
        receiver, _ = listener.accept()
        receiver.settimeout(30)
        sending = threading.Thread(target=sender.sendall, args=(payload,))
        sending.start()
        with receiver, receiver.makefile("rb") as stream:
            assert stream.read(size) == payload
        sending.join()


@pytest.fixture
def links(broker, host, new_namespace):
    """A client and two servers around the router. Both servers have the service addresses."""
    host.run("sysctl -w net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
    links = [connect(host, new_namespace(), number) for number in range(3)]
    broker.run(f"bpftool prog load {example('router')} /sys/fs/bpf/router")
    for link in links:
        link.peer.run(f"ip route add default via {link.address}")
        link.peer.run(f"ip route add default via {link.address6}")
        broker.run(f"ip link set dev {link.name} xdp pinned /sys/fs/bpf/router")
        index = as_bytes(host.json(f"ip -j link show {link.name}")[0]["ifindex"])
        broker.run(f"bpftool map update name router_ports key {index} value {index}")
    for link in links[1:]:
        for address in SERVICE.values():
            link.peer.run(f"ip address add {address} dev lo")
    return links


def route_service_to(router, link):
    router.run(f"ip route replace 10.9.0.0/16 via {link.peer_address}")
    router.run(f"ip route replace fd99::/16 via {link.peer_address6}")


def test_the_router_forwards_tcp_and_follows_a_route_change(broker, host, links):
    client = links[0].peer
    for step, link in enumerate([links[1], links[2], links[1]]):
        if step == 1:
            broker.cli("restart")
        if step == 2:
            os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)
        route_service_to(host, link)
        for family, address in SERVICE.items():
            # The first frames go through the kernel, which finds the neighbours.
            assert client.ping(address)
            by_program, by_kernel = forwarded_by_program(broker), forwarded_by_kernel(host)
            transfer(client, link.peer, family)
            assert forwarded_by_program(broker) - by_program > 1000
            assert forwarded_by_kernel(host) - by_kernel < 20
