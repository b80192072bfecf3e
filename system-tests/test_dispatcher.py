"""libxdp's dispatcher, changed by xdp-loader while traffic flows."""

import re
import socket
import threading

import pytest
from harness import wait_until

COMPONENT = """
#include <xdp/xdp_helpers.h>

struct {{
  __uint(priority, {priority});
  __uint(XDP_PASS, {on_pass});
  __uint(XDP_DROP, !{on_pass});
}} XDP_RUN_CONFIG({name});

SEC("xdp") int {name}(struct xdp_md* ctx) {{
  struct packet packet;
  struct flow flow;
  if (!parse_ipv4(ctx, &packet) || !parse_flow(&packet, &flow)) return XDP_PASS;
  {body}
}}
"""

OPEN, BLOCKED, CONTESTED = 7000, 7001, 7002


def drops(*ports):
    matches = " || ".join(f"flow.destination_port == bpf_htons({port})" for port in ports)
    return f"return {matches} ? XDP_DROP : XDP_PASS;"


class Traffic:
    """Rounds of one datagram to each port. The one to OPEN goes last, and must always arrive."""

    def __init__(self, veth):
        self.arrived = dict.fromkeys([BLOCKED, CONTESTED, OPEN], 0)
        self.rounds = 0
        self._address = veth.address
        self._sender = veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._receivers = {
            port: veth.host.socket(socket.AF_INET, socket.SOCK_DGRAM) for port in self.arrived
        }
        for port, receiver in self._receivers.items():
            receiver.bind(("", port))
            if port != OPEN:
                receiver.setblocking(False)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        while not self._stopping.wait(0.001):
            for port in self.arrived:
                self._sender.sendto(b"x", (self._address, port))
            for port in OPEN, BLOCKED, CONTESTED:
                try:
                    self.arrived[port] += len(self._receivers[port].recv(1))
                except (BlockingIOError, TimeoutError):
                    continue
            self.rounds += 1

    def _wait_for_rounds(self, count):
        goal = self.rounds + count
        wait_until(lambda: self.rounds >= goal, "traffic")

    def passes(self, port):
        self._wait_for_rounds(2)
        before = self.arrived[port]
        self._wait_for_rounds(10)
        return self.arrived[port] > before

    def stop(self):
        self._stopping.set()
        self._thread.join()


@pytest.fixture
def load(broker, veth, compile_bpf):
    def load_component(name, priority, body, chain_on="XDP_PASS"):
        on_pass = int(chain_on == "XDP_PASS")
        source = COMPONENT.format(name=name, priority=priority, body=body, on_pass=on_pass)
        broker.run(f"xdp-loader load v0 {compile_bpf(source, name)}")

    return load_component


def components(broker):
    """Their names and ids, in the order in which they run."""
    return dict(re.findall(r"=> +\d+ +(\w+) +(\d+)", broker.run("xdp-loader status v0").stdout))


def test_components_come_and_go_under_traffic(broker, veth, load):
    load("firewall", 20, drops(BLOCKED))
    assert veth.peer.ping(veth.address)
    traffic = Traffic(veth)
    try:
        assert traffic.passes(CONTESTED)
        load("late", 30, drops(CONTESTED))
        assert not traffic.passes(CONTESTED)

        # It runs first, and only its drop goes on to the others: it passes CONTESTED for good.
        load("early", 10, drops(OPEN, BLOCKED), chain_on="XDP_DROP")
        assert list(components(broker)) == ["early", "firewall", "late"]
        assert traffic.passes(CONTESTED)

        broker.run(f"xdp-loader unload v0 --id {components(broker)['early']}")
        assert not traffic.passes(CONTESTED)
        broker.run(f"xdp-loader unload v0 --id {components(broker)['late']}")
        assert traffic.passes(CONTESTED)
    finally:
        traffic.stop()
    assert traffic.arrived[BLOCKED] == 0
    assert traffic.arrived[OPEN] == traffic.rounds
