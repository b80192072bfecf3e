"""DPDK ports, on virtual devices."""

import contextlib
import os
import signal
import struct

import pytest
from harness import Broker, connect, example, wait_until
from traffic import (
    COUNTER,
    attach,
    cable,
    counts_by_cpu,
    frame_socket,
    numbered_frame,
    port,
    transfer,
)

NULL_COUNTER = COUNTER.replace("ethernet->h_proto != bpf_htons(0x88b5)", "0")
TWO_CPUS = sorted(os.sched_getaffinity(0))[:2]


def link(where, name):
    return where.json(f"ip -j link show {name}")[0]


def test_a_port_is_an_interface_between_the_stack_and_the_wire(unstarted_broker, host, peer):
    broker = unstarted_broker
    broker.serve(cable(host, peer, 0))
    assert link(host, "dp0")["address"] == link(host, "v0")["address"]
    assert {"UP", "LOWER_UP"} <= set(link(host, "dp0")["flags"])
    host.run("ip address add 10.0.0.1/24 dev dp0")
    assert peer.ping("10.0.0.1")

    attach(broker, "dp0", example("drop"))
    assert not peer.ping("10.0.0.1", timeout=1)
    assert "xdp" not in link(host, "dp0")
    attach(broker, "dp0", example("pass"))
    transfer(peer, host, "10.0.0.1", megabytes=10)
    transfer(host, peer, "10.0.0.2", megabytes=10)
    assert port(broker, "dp0")["from_stack"]["verdicts"]["tx"] > 10_000_000 / 1500

    host.run("sysctl net.ipv4.icmp_echo_ignore_all=1")
    attach(broker, "dp0", example("ping_responder"))
    assert peer.ping("10.0.0.1")
    for process in "dataplane", "broker":
        os.kill(broker.status()["pids"][process], signal.SIGKILL)
        assert peer.ping("10.0.0.1")
    broker.run("ip link set dev dp0 xdp off")
    host.run("sysctl net.ipv4.icmp_echo_ignore_all=0")
    assert peer.ping("10.0.0.1")

    broker.cli("stop")
    assert host.run("ip link show dp0", check=False).returncode != 0


def test_frames_are_redirected_between_kinds_of_port(unstarted_broker, host, peer, compile_bpf):
    broker = unstarted_broker
    broker.serve(f"{cable(host, peer, 0)} {cable(host, peer, 1)}")
    connect(host, peer, 2)
    connect(host, peer, 3)
    far_ends = {"dp0": "v1", "dp1": "v3", "v4": "v5", "v6": "v7"}
    # The frame's number is its target's ifindex, or 0 for all. The push outgrows DPDK's headroom.
    program = compile_bpf("""
        struct {
          __uint(type, BPF_MAP_TYPE_DEVMAP_HASH); __uint(max_entries, 4);
          __type(key, __u32); __type(value, __u32);
        } targets SEC(".maps");
        SEC("xdp") int fan(struct xdp_md* ctx) {
          __u8 head[18];
          if (bpf_xdp_load_bytes(ctx, 0, head, 18) || head[13] != 0xb5) return XDP_PASS;
          if (ctx->data_end - ctx->data == 100) {
            if (bpf_xdp_adjust_head(ctx, -200) || bpf_xdp_store_bytes(ctx, 0, head, 18)) return 0;
          }
          __u64 flags = head[17] ? 0 : BPF_F_BROADCAST | BPF_F_EXCLUDE_INGRESS;
          return bpf_redirect_map(&targets, head[17], flags);
        }""")
    broker.run(f"bpftool prog load {program} /sys/fs/bpf/fan")
    indexes = {name: link(host, name)["ifindex"] for name in far_ends}
    for name, index in indexes.items():
        broker.run(f"bpftool map update name targets key {index} 0 0 0 value {index} 0 0 0")
        if name != "v6":
            broker.run(f"ip link set dev {name} xdp pinned /sys/fs/bpf/fan")

    wires = {name: frame_socket(peer, far_end) for name, far_end in far_ends.items()}
    for source in "dp0", "v4":
        others = [name for name in far_ends if name != source]
        wires[source].send(numbered_frame(0))
        for target in others:
            assert wires[target].recv(2000) == numbered_frame(0)
            small, grown = numbered_frame(indexes[target]), numbered_frame(indexes[target], 100)
            wires[source].send(small)
            wires[source].send(grown)
            assert wires[target].recv(2000) == small
            received = wires[target].recv(2000)
            assert (received[:18], received[200:]) == (grown[:18], grown)


@contextlib.contextmanager
def joined_by_memif(server, peer, directory, arguments=""):
    """Yields a second broker, in `peer`."""
    memif = f"net_memif0,socket={directory}/memif,socket-abstract=no{arguments}"
    server.serve(f"--port dp0={memif},role=server")
    assert "NO-CARRIER" in link(server.home, "dp0")["flags"]
    with contextlib.closing(Broker(peer)) as client:
        client.serve(f"--port dp1={memif},role=client")
        wait_until(lambda: "LOWER_UP" in link(server.home, "dp0")["flags"], "the carrier")
        server.home.run("ip address add 10.0.0.1/24 dev dp0")
        peer.run("ip address add 10.0.0.2/24 dev dp1")
        attach(server, "dp0", example("pass"))
        assert peer.ping("10.0.0.1")
        yield client


def test_a_frame_that_outgrows_memifs_buffers_is_dropped(unstarted_broker, host, peer, tmp_path):
    with joined_by_memif(unstarted_broker, peer, tmp_path) as client:
        host.run("ip link set dp0 mtu 9000")
        peer.run("ip link set dp1 mtu 9000")
        wait_until(lambda: "give both ends bsize=9018" in client.log(), "the advice")
        assert not peer.ping("-s 8000 10.0.0.1", timeout=1)
        assert port(client, "dp1")["from_stack"]["drops"]["too_large"] > 0
        assert peer.ping("-s 2006 10.0.0.1")


def test_the_port_follows_its_interface(unstarted_broker, host, peer, tmp_path):
    server = unstarted_broker
    with joined_by_memif(server, peer, tmp_path, ",bsize=9216"):
        transfer(peer, host, "10.0.0.1", megabytes=5)

        host.run("ip link set dp0 down")
        assert not peer.ping("10.0.0.1", timeout=1)
        assert port(server, "dp0")["counters"]["drops"]["link_down"] > 0
        host.run("ip link set dp0 up")
        assert peer.ping("10.0.0.1")

        peer.run("ip link set dp1 mtu 9000")
        assert not peer.ping("-s 8000 10.0.0.1", timeout=1)
        assert port(server, "dp0")["counters"]["drops"]["too_large"] > 0
        host.run("ip link set dp0 mtu 9000")
        assert peer.ping("-s 8000 10.0.0.1")
        transfer(peer, host, "10.0.0.1", megabytes=30)
        transfer(host, peer, "10.0.0.2", megabytes=30)

        host.run("ip link del dp0")
        wait_until(lambda: server.status()["ports"] == [], "the port to go")


def test_frames_from_a_capture_file_are_forwarded_in_order(unstarted_broker, host, tmp_path):
    frames = [numbered_frame(number, 60 + number) for number in range(200)]
    output = tmp_path / "out.pcap"
    unstarted_broker.serve(f"--port dp0=net_pcap0,tx_pcap={output}")
    with frame_socket(host, "dp0") as stack:
        for frame in frames:
            stack.send(frame)

    def written():
        data, at, found = output.read_bytes(), 24, []
        while at + 16 <= len(data):
            (size,) = struct.unpack_from("I", data, at + 8)
            found.append(data[at + 16 : at + 16 + size])
            at += 16 + size
        return [frame for frame in found if frame[12:14] == b"\x88\xb5"]

    wait_until(lambda: written() == frames, "the capture")


@pytest.mark.skipif(len(TWO_CPUS) < 2, reason="needs two CPUs")
def test_two_workers_count_exactly_on_their_own_cpus(unstarted_broker, host, compile_bpf):
    broker = unstarted_broker
    broker.serve(f"--cpus {TWO_CPUS[0]},{TWO_CPUS[1]} --port dp0=net_null0")
    placed = f"bpf_get_smp_processor_id() == (ctx->rx_queue_index ? {TWO_CPUS[1]} : {TWO_CPUS[0]})"
    attach(broker, "dp0", compile_bpf(NULL_COUNTER.replace("VERDICT", f"{placed} ? XDP_TX : 0")))
    wait_until(lambda: all(q["verdicts"]["tx"] for q in port(broker, "dp0")["queues"]), "frames")
    host.run("ip link set dp0 down")
    wait_until(lambda: all(q["missed"] for q in port(broker, "dp0")["queues"]), "the port to stop")

    queues, counts = port(broker, "dp0")["queues"], counts_by_cpu(broker)
    assert [counts[cpu] for cpu in TWO_CPUS] == [queue["verdicts"]["tx"] for queue in queues]
    assert not any(queue["verdicts"]["aborted"] for queue in queues)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--port dp0=net_nonesuch0", "dp0: DPDK cannot open the device `net_nonesuch0`"),
        ("--port dp0=ffff:ff:1f.7", "dp0: there is no PCI device ffff:ff:1f.7"),
        ("--port dp0=net_null0 --port dp1=net_null0", "net_null0 serves another port"),
        ("--port v0=net_null0", "an interface named v0 exists"),
        ("--port dp0=net_null0 --eal-arg=--nonesuch", "check --eal-arg"),
    ],
)
def test_bad_settings_stop_serve_with_the_cause(unstarted_broker, veth, arguments, message):
    done = unstarted_broker.cli(f"serve {arguments}", check=False, timeout=30)
    assert done.returncode != 0
    assert message in done.stderr
