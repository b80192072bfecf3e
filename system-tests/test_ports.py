"""Kernel interfaces as ports, with Debian's ip and bpftool."""

import os
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import connect, example, patiently, wait_until
from harness.processes import cpu_seconds
from traffic import (
    COUNTER,
    attach,
    counts_by_cpu,
    frame_socket,
    numbered_frame,
    port,
    transfer,
    wait_for_counter,
)


def as_the_kernel_sees(host, name):
    """All that attaching could leave behind."""
    link = host.json(f"ip -d -j link show {name}")[0]
    settings = host.run(f"grep -r . /proc/sys/net/ipv4/conf/{name}").stdout
    return link.get("xdp"), host.run(f"tc qdisc show dev {name}").stdout, settings


def test_drop_stops_ping_until_it_is_detached(broker, host, peer, veth):
    before = as_the_kernel_sees(host, "v0"), peer.run("ethtool -k v1").stdout
    for undo in lambda: broker.run("ip link set dev v0 xdp off"), lambda: broker.cli("stop"):
        attach(broker, "v0", example("drop"))
        assert not peer.ping(veth.address, timeout=1)
        assert port(broker, "v0")["counters"]["verdicts"]["drop"] > 0
        undo()
        assert (as_the_kernel_sees(host, "v0"), peer.run("ethtool -k v1").stdout) == before
        assert peer.ping(veth.address)


def test_pass_carries_arp_neighbour_discovery_and_tcp(broker, host, peer, veth):
    attach(broker, "v0", example("pass"))
    assert "tx-checksumming: on" in peer.run("ethtool -k v1").stdout
    assert peer.ping(veth.address)
    assert peer.ping(veth.address6)
    transfer(peer, host, veth.address, megabytes=100)
    transfer(peer, host, veth.address6, megabytes=5)
    transfer(host, peer, veth.peer_address, megabytes=5)
    assert port(broker, "v0")["counters"]["verdicts"]["pass"] > 100_000_000 / 1500


def test_a_responder_answers_ping_by_xdp_tx(broker, host, peer, veth):
    host.run("sysctl net.ipv4.icmp_echo_ignore_all=1")
    attach(broker, "v0", example("ping_responder"))
    assert peer.ping(veth.address)
    assert port(broker, "v0")["counters"]["verdicts"]["tx"] > 0


def test_the_kernel_holds_only_the_steering_program(broker, host, veth):
    attach(broker, "v0", example("pass"))
    ours = broker.json("ip -d -j link show v0")[0]["xdp"]["prog"]
    (loaded,) = broker.json("bpftool -j prog show")
    assert (ours["id"], ours["tag"], ours["name"]) == (loaded["id"], loaded["tag"], "pass")

    kernels = host.json("ip -d -j link show v0")[0]["xdp"]["prog"]
    assert kernels["name"] == "xb_steer"
    assert kernels["tag"] != ours["tag"]
    assert port(broker, "v0")["steering"] == "native"


def test_separate_runs_load_attach_and_dump_in_another_namespace(
    broker, new_namespace, peer, compile_bpf
):
    other = new_namespace()
    connect(other, peer)
    program = compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP"))
    broker.run(f"bpftool prog loadall {program} /sys/fs/bpf/p pinmaps /sys/fs/bpf/m", where=other)
    broker.run("ip link set dev v0 xdp pinned /sys/fs/bpf/p/count", where=other)
    with frame_socket(peer, "v1") as wire:
        for number in range(1000):
            wire.send(numbered_frame(number))
    wait_for_counter(broker, "v0", "verdicts", "drop", 1000)
    assert sum(counts_by_cpu(broker, "pinned /sys/fs/bpf/m/counts")) == 1000


def test_loopback_is_steered_in_generic_mode(broker, host):
    before = as_the_kernel_sees(host, "lo")
    attach(broker, "lo", example("drop"))
    assert port(broker, "lo")["steering"] == "generic"
    assert not host.ping("127.0.0.1", timeout=1)
    attach(broker, "lo", example("pass"))
    assert host.ping("127.0.0.1")
    assert host.ping("::1")
    if kernel_has_multi_buffer_sockets():
        transfer(host, host, "127.0.0.1", megabytes=10)
        transfer(host, host, "::1", megabytes=10)
    broker.run("ip link set dev lo xdp off")
    assert as_the_kernel_sees(host, "lo") == before


def kernel_has_multi_buffer_sockets():
    return tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 6)


@pytest.mark.skipif(not kernel_has_multi_buffer_sockets(), reason="needs Linux 6.6")
def test_a_bridge_passes_tcp_that_arrives_unsegmented(broker, host, peer, veth):
    host.run(
        "ip -batch -",
        stdin="address flush dev v0\nlink add br0 type bridge\nlink set v0 master br0\n"
        f"address add {veth.address}/24 dev br0\nlink set br0 up\n",
    )
    attach(broker, "br0", example("pass"))
    transfer(peer, host, veth.address, megabytes=10)
    counters = port(broker, "br0")["counters"]
    assert counters["verdicts"]["pass"] < 10_000_000 / 1500
    assert counters["drops"]["too_large"] == 0


def test_an_idle_broker_uses_under_two_percent_of_a_core(broker, peer, veth):
    attach(broker, "v0", example("pass"))
    assert peer.ping(veth.address)
    pids = list(broker.status()["pids"].values())
    before = cpu_seconds(pids)
    time.sleep(1)
    assert cpu_seconds(pids) - before < patiently(0.02)


def test_traffic_never_stops_while_the_broker_is_killed(broker, peer, veth, compile_bpf):
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_TX")))
    pids = broker.status()["pids"]
    sent = 0
    with frame_socket(peer, "v1") as wire:
        os.kill(pids["broker"], signal.SIGKILL)
        status = broker.home.start(broker.command("status"))
        while status.poll() is None or sent < 100:
            wire.send(numbered_frame(sent))
            assert wire.recv(2000) == numbered_frame(sent)
            sent += 1
    after = broker.status()["pids"]
    assert after["broker"] != pids["broker"] and after["dataplane"] == pids["dataplane"]
    assert sum(counts_by_cpu(broker)) == sent
    broker.run("ip link set dev v0 xdp off")
    assert broker.status()["ports"] == []


@pytest.mark.parametrize("fail_open", [False, True])
def test_a_killed_dataplane_comes_back(unstarted_broker, host, peer, veth, compile_bpf, fail_open):
    broker = unstarted_broker
    broker.serve("--fail-open" if fail_open else "")
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_TX")))
    pids = broker.status()["pids"]
    with frame_socket(peer, "v1") as wire, frame_socket(host, "v0") as stack:
        wire.send(numbered_frame(0))
        assert wire.recv(2000) == numbered_frame(0)
        wire.setblocking(False)
        stack.setblocking(False)

        def reaches(receiver):
            wire.send(numbered_frame(1))
            try:
                return receiver.recv(2000)
            except BlockingIOError:
                return None

        # While the broker is stopped, the next dataplane gets no sockets.
        os.kill(pids["broker"], signal.SIGSTOP)
        os.kill(pids["dataplane"], signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{pids['dataplane']}").exists(), "its end")
        if fail_open:
            wait_until(lambda: reaches(stack), "a frame to pass")
        else:
            assert not any(reaches(stack) for _ in range(100))
        os.kill(pids["broker"], signal.SIGCONT)
        wait_until(lambda: reaches(wire), "forwarding")
        assert fail_open or not reaches(stack)
    assert sum(counts_by_cpu(broker)) >= 2


def test_queues_that_are_added_later_are_served(broker, host, peer):
    connect(host, peer, options="numrxqueues 3 numtxqueues 3")
    peer.run("ethtool -L v1 tx 1")
    host.run("ethtool -L v0 rx 1")
    attach(broker, "v0", example("pass"))
    assert len(port(broker, "v0")["queues"]) == 1
    host.run("ethtool -L v0 rx 3")
    peer.run("ethtool -L v1 tx 3")
    wait_until(lambda: len(port(broker, "v0")["queues"]) == 3, "three queues")
    for _ in range(100):
        with peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as flow:
            flow.sendto(b"", ("10.0.0.1", 9))
    wait_until(lambda: all(q["verdicts"]["pass"] for q in port(broker, "v0")["queues"]), "frames")


def test_a_port_that_changes_or_goes_affects_no_other(broker, host, peer, veth):
    second = connect(host, peer, 1)
    attach(broker, "v0", example("pass"))
    attach(broker, "v2", example("pass"))
    peer.start(f"ping -n -q -i 0.002 {second.address}")
    for change in "set v2 down", "set v2 up", "set v2 mtu 1300":
        host.run(f"ip link {change}")
        assert peer.ping(veth.address)
    assert peer.ping(second.address)
    wait_until(lambda: port(broker, "v2")["mtu"] == 1300, "the MTU")
    host.run("ip link del v2")
    wait_until(lambda: [each["name"] for each in broker.status()["ports"]] == ["v0"], "one port")
    transfer(peer, host, veth.address, megabytes=5)


def test_a_program_in_the_kernels_hook_is_left_alone(broker, host, veth):
    host.run(f"ip link set dev v0 xdp obj {example('drop')} sec xdp")
    refused = broker.run(f"ip link set dev v0 xdp obj {example('pass')} sec xdp", check=False)
    assert refused.returncode != 0
    assert "in the kernel" in refused.stderr
    assert host.json("ip -d -j link show v0")[0]["xdp"]["prog"]["name"] == "drop"
    assert broker.status()["ports"] == []


def test_lost_frames_are_counted_by_cause(broker, host, peer, veth, compile_bpf):
    second = connect(host, peer, 1)
    host.run("ip link set v2 mtu 1280")
    index = host.json("ip -j link show v2")[0]["ifindex"]
    source = f"""SEC("xdp") int by_size(struct xdp_md* ctx) {{
        __u32 size = ctx->data_end - ctx->data;
        if (size == 301) return XDP_REDIRECT;
        if (size == 302) return bpf_redirect(999, 0);
        if (size == 303) return 77;
        return size > 303 ? bpf_redirect({index}, 0) : XDP_PASS;
    }}"""
    attach(broker, "v0", compile_bpf(source))
    with frame_socket(peer, "v1") as wire, frame_socket(peer, second.peer_name) as far_end:
        for size in 301, 302, 303, 1400, 400:
            wire.send(numbered_frame(0, size))
        assert far_end.recv(2000) == numbered_frame(0, 400)
        host.run("ip link set v2 down")
        wire.send(numbered_frame(0, 400))
    wait_for_counter(broker, "v0", "drops", "link_down", 1)
    counters = port(broker, "v0")["counters"]
    assert (counters["verdicts"]["redirect"], counters["verdicts"]["aborted"]) == (5, 1)
    drops = {cause: count for cause, count in counters["drops"].items() if count}
    assert drops == {"bad_redirect": 2, "too_large": 1, "link_down": 1}


def test_frames_that_find_no_room_are_counted_as_missed(broker, peer, veth, compile_bpf):
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")))
    dataplane = broker.status()["pids"]["dataplane"]
    peer.run("sysctl net.ipv6.conf.v1.disable_ipv6=1")
    os.kill(dataplane, signal.SIGSTOP)
    with frame_socket(peer, "v1") as wire:
        frame = numbered_frame(0)
        for _ in range(6000):
            wire.send(frame)
    os.kill(dataplane, signal.SIGCONT)

    def accounted_for():
        counters = port(broker, "v0")["counters"]
        assert counters["missed"] == sum(counters["drops"].values()) > 0
        return counters["missed"] + counters["verdicts"]["drop"] == 6000

    wait_until(accounted_for, "every frame")


def test_tcp_is_redirected_with_default_offloads(broker, host, new_namespace, compile_bpf):
    left, right = new_namespace(), new_namespace()
    connect(host, left, 0)
    connect(host, right, 1)
    right.run("ip address add 10.0.0.3/24 dev v3")
    total = sum(host.json(f"ip -j link show {name}")[0]["ifindex"] for name in ("v0", "v2"))
    patch = compile_bpf(
        f'SEC("xdp") int patch(struct xdp_md* ctx) {{'
        f"  return bpf_redirect({total} - ctx->ingress_ifindex, 0); }}"
    )
    attach(broker, "v0", patch)
    attach(broker, "v2", patch)
    transfer(left, right, "10.0.0.3", megabytes=20)
