"""Traffic for the tests of ports, and what became of it."""

import hashlib
import os
import socket
import struct
import threading
from pathlib import Path
from typing import Any

from harness import Broker, Namespace, connect, patiently, wait_until

TEST_ETHER_TYPE = 0x88B5
SO_RCVBUFFORCE = 33
SOL_PACKET = 263
PACKET_IGNORE_OUTGOING = 23

# Counts test frames in a per-CPU array and gives them VERDICT; all others pass.
COUNTER = """
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} counts SEC(".maps");

SEC("xdp") int count(struct xdp_md* ctx) {
  struct ethhdr* ethernet = frame_start(ctx);
  if ((void*)(ethernet + 1) > frame_end(ctx) || ethernet->h_proto != bpf_htons(0x88b5))
    return XDP_PASS;
  __u32 key = 0;
  __u64* count = bpf_map_lookup_elem(&counts, &key);
  if (count) ++*count;
  return VERDICT;
}
"""


def attach(broker: Broker, interface: str, program: Path, **options: Any) -> None:
    broker.run(f"ip -force link set dev {interface} xdp obj {program} sec xdp", **options)


def port(broker: Broker, name: str) -> Any:
    (found,) = (each for each in broker.status()["ports"] if each["name"] == name)
    return found


def counts_by_cpu(broker: Broker, operand: str = "name counts") -> list[int]:
    (entry,) = broker.json(f"bpftool -j map dump {operand}")
    return [each["value"] for each in entry["formatted"]["values"]]


def numbered_frame(number: int, size: int = 64) -> bytes:
    header = b"\xff" * 6 + b"\x02\x00\x00\x00\x00\x02" + struct.pack("!HI", TEST_ETHER_TYPE, number)
    return header + bytes((number + at) % 251 for at in range(size - len(header)))


def frame_socket(where: Namespace, interface: str) -> socket.socket:
    """Sends test frames, and receives those that arrive."""
    made = where.socket(socket.AF_PACKET, socket.SOCK_RAW)
    made.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
    made.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    made.bind((interface, TEST_ETHER_TYPE))
    return made


def transfer(sender: Namespace, receiver: Namespace, address: str, megabytes: int) -> None:
    """Fails unless that much arrives intact over TCP."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    block = os.urandom(1_000_000)
    sent, received = hashlib.sha1(), hashlib.sha1()
    with (
        receiver.socket(family, socket.SOCK_STREAM) as listener,
        sender.socket(family, socket.SOCK_STREAM) as client,
    ):
        listener.bind((address, 0))
        listener.listen()
        client.connect(listener.getsockname())

        def send() -> None:
            for number in range(megabytes):
                data = block[number:] + block[:number]
                client.sendall(data)
                sent.update(data)
            client.shutdown(socket.SHUT_WR)

        thread = threading.Thread(target=send)
        thread.start()
        with listener.accept()[0] as server:
            server.settimeout(patiently(20))
            total = 0
            while chunk := server.recv(1 << 20):
                received.update(chunk)
                total += len(chunk)
        thread.join()
    assert total == megabytes * len(block)
    assert received.digest() == sent.digest()


def wait_for_counter(broker: Broker, name: str, group: str, counter: str, value: int) -> None:
    wait_until(
        lambda: port(broker, name)["counters"][group][counter] == value, f"{value} of {counter}"
    )


def cable(host: Namespace, peer: Namespace, number: int) -> str:
    """A veth pair as a wire: the host's stack ignores its end, and checksums are complete."""
    veth = connect(host, peer, number)
    host.run("ip -batch -", stdin=f"address flush dev {veth.name}\nlink set {veth.name} arp off\n")
    host.run(
        f"sysctl net.ipv4.conf.{veth.name}.rp_filter=1 net.ipv6.conf.{veth.name}.disable_ipv6=1"
    )
    peer.run(f"ethtool -K {veth.peer_name} tx off")
    return f"--port dp{number}=net_af_packet{number},iface={veth.name}"
