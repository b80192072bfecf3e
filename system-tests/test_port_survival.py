"""What becomes of ports and their frames when our processes end."""

import os
import signal
from pathlib import Path

import pytest
from harness import connect, example, wait_until
from harness.processes import has_ended, paused, suspend
from moves import arrivals_in, bring, drain, dropped_in, needs_inherited_sockets
from traffic import (
    COUNTER,
    attach,
    counts_by_cpu,
    frame_socket,
    numbered_frame,
    port,
    wait_for_counter,
)

RING_SIZE = 4096


@pytest.fixture
def quiet_veth(veth):
    """It carries only what the test sends."""
    veth.peer.run("sysctl net.ipv6.conf.v1.disable_ipv6=1")
    return veth


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_ended(pid) and not Path(f"/proc/{pid}").exists(), "its end")


@needs_inherited_sockets
def test_frames_wait_for_the_next_dataplane(broker, peer, quiet_veth, compile_bpf):
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_TX")))
    frames = [numbered_frame(number) for number in range(1000)]
    with frame_socket(peer, "v1") as wire:
        for rounds in 1, 2:
            dataplane = broker.status()["pids"]["dataplane"]
            suspend(dataplane)
            for frame in frames:
                wire.send(frame)
            kill(dataplane)
            assert [wire.recv(2000) for _ in frames] == frames
            wait_for_counter(broker, "v0", "verdicts", "tx", rounds * len(frames))
        assert drain(wire) == []
    assert sum(counts_by_cpu(broker)) == 2 * len(frames)


FLOOD = """
import socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.bind(("v1", 0))
frame = bytes.fromhex(sys.argv[1])
while True:
    wire.send(frame)
"""


@needs_inherited_sockets
def test_kills_under_load_leak_no_buffer(broker, peer, quiet_veth, compile_bpf):
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_TX")))
    flood = peer.start(["/usr/bin/python3", "-Sc", FLOOD, numbered_frame(0).hex()])

    def sent():
        return sum(each["counters"]["verdicts"]["tx"] for each in broker.status()["ports"])

    for _ in range(4):
        before = sent()
        wait_until(lambda before=before: sent() > before + RING_SIZE, "forwarding")
        broker.restart("dataplane")
    flood.kill()
    flood.wait()
    wait_until(lambda: sent() == sent() > 0, "the ring to drain")

    # The ring still holds as many as ever, each in a buffer of its own.
    dataplane = broker.status()["pids"]["dataplane"]
    frames = [numbered_frame(number) for number in range(RING_SIZE)]
    with frame_socket(peer, "v1") as wire:
        with paused(dataplane):
            for frame in frames:
                wire.send(frame)
        assert [wire.recv(2000) for _ in frames] == frames


def test_fail_open_passes_only_while_no_dataplane_lives(
    unstarted_broker, host, peer, quiet_veth, compile_bpf
):
    broker = unstarted_broker
    broker.serve("--fail-open")
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")))
    with frame_socket(peer, "v1") as wire, frame_socket(host, "v0") as stack:

        def passes():
            wire.send(numbered_frame(0))
            return drain(stack) != []

        old_broker = broker.status()["pids"]["broker"]
        os.kill(old_broker, signal.SIGKILL)
        status = host.start(broker.command("status"))
        while status.poll() is None:
            assert not passes()
        for _ in range(2):
            pids = broker.status()["pids"]
            assert not passes()
            with paused(pids["broker"]):
                kill(pids["dataplane"])
                wait_until(passes, "a frame to pass", timeout=1)
            wait_until(lambda: not passes(), "the next dataplane")


@pytest.mark.parametrize("options", ["", "--fail-open"])
def test_an_interface_is_filtered_while_it_moves(
    unstarted_broker, host, peer, quiet_veth, new_namespace, compile_bpf, options
):
    broker, other = unstarted_broker, new_namespace()
    broker.serve(options)
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")))
    with arrivals_in(host) as here, arrivals_in(other) as there, frame_socket(peer, "v1") as wire:
        forgiving = FLOOD.replace("wire.send(frame)", "try: wire.send(frame)\n    except: pass")
        flood = peer.start(["/usr/bin/python3", "-Sc", forgiving, numbered_frame(0).hex()])
        for source, target in (host, other), (other, host):
            # A frame that is being sent while a veth comes up can miss XDP, on the kernel too.
            with paused(flood.pid):
                bring("v0", source, target)
            wait_until(lambda target=target: dropped_in(broker, target, wire), "the program")
        assert drain(here) == drain(there) == []


@pytest.mark.parametrize("comes_back", [False, True])
def test_moves_that_no_broker_saw_are_followed(
    broker, host, peer, quiet_veth, new_namespace, compile_bpf, comes_back
):
    first, last = new_namespace(), host if comes_back else new_namespace()
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")))
    pid = broker.status()["pids"]["broker"]
    with arrivals_in(last) as stack, frame_socket(peer, "v1") as wire:
        suspend(pid)
        bring("v0", host, first)
        bring("v0", first, last)
        kill(pid)
        wait_until(lambda: "state UP" in peer.run("ip link show v1").stdout, "the carrier")
        wait_until(lambda: dropped_in(broker, last, wire), "the program")
        assert drain(stack) == []
    last.run(f"ip address add {quiet_veth.address}/24 dev v0")
    attach(broker, "v0", example("pass"), where=last)
    assert peer.ping(quiet_veth.address)


def test_a_port_that_cannot_follow_stays_shut_and_is_tried_again(
    broker, host, peer, quiet_veth, new_namespace, compile_bpf
):
    other = new_namespace()
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")))
    pid = broker.status()["pids"]["broker"]
    limit = host.run(f"prlimit --pid {pid} --nofile --raw --noheadings -o SOFT").stdout.strip()
    with arrivals_in(other) as stack, frame_socket(peer, "v1") as wire:
        host.run(f"prlimit --pid {pid} --nofile=3:")
        bring("v0", host, other)
        wait_until(lambda: "state UP" in peer.run("ip link show v1").stdout, "the carrier")
        for _ in range(100):
            wire.send(numbered_frame(0))
        host.run(f"prlimit --pid {pid} --nofile={limit}:", check=False)
        wait_until(lambda: dropped_in(broker, other, wire), "the program")
        assert drain(stack) == []


def test_a_namespace_ends_although_it_has_a_port(broker, peer, new_namespace):
    other = new_namespace()
    connect(other, peer)
    attach(broker, "v0", example("drop"), where=other)
    other.close()
    wait_until(lambda: peer.run("ip link show v1", check=False).returncode != 0, "its end")
    wait_until(lambda: broker.status()["programs"] == [], "the program to go")


def test_a_dpdk_port_takes_its_program_along(unstarted_broker, host, new_namespace):
    broker, other = unstarted_broker, new_namespace()
    broker.serve("--port dp0=net_null0")
    attach(broker, "dp0", example("drop"))
    passed = port(broker, "dp0")["counters"]["verdicts"]["pass"]
    bring("dp0", host, other)
    pid = broker.status()["pids"]["broker"]
    suspend(pid)
    bring("dp0", other, host)
    kill(pid)
    assert broker.json("ip -d -j link show dp0")[0]["xdp"]["prog"]["name"] == "drop"
    before = port(broker, "dp0")["counters"]["verdicts"]
    wait_until(lambda: port(broker, "dp0")["counters"]["verdicts"] != before, "frames")
    assert port(broker, "dp0")["counters"]["verdicts"]["pass"] == passed
