"""Debian's own applications, unchanged. scripts/app-tests provides them, and runs this."""

import json
import os
import socket
import struct
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import BUILD, wait_until
from traffic import frame_socket, numbered_frame, port

APPLICATIONS = Path(os.environ.get("TEST_APPLICATIONS", ""))
pytestmark = pytest.mark.skipif(not APPLICATIONS.name, reason="needs scripts/app-tests")
in_guest = pytest.mark.skipif("TEST_IN_GUEST" not in os.environ, reason="needs Debian's kernel")


def places(broker):
    return {(each["type"], each["runs_in"]) for each in broker.status()["programs"]}


def resolves(veth, name):
    """Whether a query for the name is answered."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in f"{name}.".split("."))
    with veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(0.5 * int(os.environ.get("TEST_PATIENCE", "1")))
        query = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!2H", 1, 1)
        client.sendto(query, (veth.address, 53))
        try:
            return client.recv(512).endswith(socket.inet_aton("192.0.2.7"))
        except TimeoutError:
            return False


def test_dnsdist_blocks_a_name_with_its_socket_filter(broker, veth, tmp_path):
    (tmp_path / "dnsdist.conf").write_text(f"""
        setSecurityPollSuffix("")
        filter = newBPFFilter(16, 16, 16)
        setDefaultBPFFilter(filter)
        filter:blockQName(newDNSName("blocked.example"), 255)
        setLocal("{veth.address}:53")
        addAction(AllRule(), SpoofAction("192.0.2.7"))
    """)
    broker.start(
        f"{APPLICATIONS}/usr/bin/dnsdist --supervised --disable-syslog -C {tmp_path}/dnsdist.conf"
    )
    wait_until(lambda: resolves(veth, "open.example"), "dnsdist", timeout=30)
    assert not resolves(veth, "blocked.example")
    assert places(broker) == {("socket_filter", "kernel")}


def test_testpmd_forwards_on_its_own_af_xdp_socket_through_restarts(broker, veth):
    broker.start(
        "dpdk-testpmd --no-pci --no-huge --no-shconf -m 256 --lcores 0@0,1@0 "
        "--vdev net_af_xdp,iface=v0 -- --total-num-mbufs 8192 --forward-mode io "
        "--stats-period 100 --port-topology loop",
        stdout=subprocess.DEVNULL,
    )
    veth.accept_xdp_frames()
    with frame_socket(veth.peer, "v1") as wire:
        wire.settimeout(0.2)

        def comes_back(frame):
            wire.send(frame)
            try:
                while wire.recv(2000) != frame:
                    pass
            except TimeoutError:
                return False
            return True

        for number, restart in enumerate([None, "broker", "dataplane", "gracefully"]):
            if restart:
                broker.restart(restart)
            wait_until(lambda: comes_back(numbered_frame(number, 1000)), "testpmd", 30)  # noqa: B023
    assert port(broker, "v0")["counters"]["verdicts"]["redirect"] >= 1
    assert {place for _, place in places(broker)} == {"dataplane"}


@in_guest  # crun lifts its limit of locked memory, which some hosts refuse.
def test_cruns_device_filter_guards_its_container(broker, tmp_path):
    broker.home.run("mount -t cgroup2 none /sys/fs/cgroup")
    (tmp_path / "rootfs").mkdir()
    broker.home.run(f"cp /bin/busybox {tmp_path}/rootfs")
    broker.home.run(f"crun spec --bundle {tmp_path}")
    config = json.loads((tmp_path / "config.json").read_text())
    script = "echo allowed >/dev/null && echo allowed; /busybox mknod /dev/b c 1 11 && : </dev/b"
    capabilities = dict.fromkeys(["bounding", "effective", "permitted"], ["CAP_MKNOD"])
    config["process"].update(
        args=["/busybox", "sh", "-c", script], terminal=False, capabilities=capabilities
    )
    config["process"].pop("rlimits")
    (tmp_path / "config.json").write_text(json.dumps(config))
    done = broker.run(
        f"crun --root {tmp_path}/state run -b {tmp_path} test-{uuid.uuid4().hex[:8]}", check=False
    )
    assert done.stdout == "allowed\n", done.stderr
    assert "/dev/b: Operation not permitted" in done.stderr


@in_guest
def test_knot_answers_in_xdp_mode(broker, veth, tmp_path):
    (tmp_path / "example.zone").write_text("@ 60 SOA ns admin 1 1 1 1 1\nopen 60 A 192.0.2.7\n")
    (tmp_path / "knot.conf").write_text(
        f"server:\n  rundir: {tmp_path}\n  listen: 127.0.0.1@5353\n"
        f"database:\n  storage: {tmp_path}\n"
        "xdp:\n  listen: v0@53\n  route-check: on\n"
        "log:\n  - target: stdout\n    any: info\n"
        f"zone:\n  - domain: example\n    file: {tmp_path}/example.zone\n"
    )
    veth.peer.run("ethtool -K v1 tx off")
    veth.host.run("sysctl net.ipv4.conf.lo.forwarding=1")  # Its route check asks as from there.
    assert veth.host.ping(veth.peer_address)
    broker.start(f"{APPLICATIONS}/usr/sbin/knotd -c {tmp_path}/knot.conf", stdout=None)
    wait_until(lambda: resolves(veth, "open.example"), "Knot", timeout=30)
    assert port(broker, "v0")["counters"]["verdicts"]["redirect"] >= 1
    assert places(broker) == {("xdp", "dataplane")}


@in_guest
def test_xdp_bench_drops_and_counts(broker, veth):
    bench = broker.start("stdbuf -oL xdp-bench drop -i 1 v0", stderr=subprocess.STDOUT)
    wait_until(lambda: broker.status()["ports"], "xdp-bench", timeout=30)
    assert {("xdp", "dataplane"), ("tracing", "kernel")} <= places(broker)
    with frame_socket(veth.peer, "v1") as wire:
        for line in bench.stdout:
            words = line.split()
            if "rx/s" in words and words[words.index("rx/s") - 1] != "0":
                break
            for number in range(50):
                wire.send(numbered_frame(number))
        else:
            pytest.fail("xdp-bench has ended")
    assert port(broker, "v0")["counters"]["verdicts"]["drop"] >= 50


SYNPROXY_RULES = """table ip proxy {
  chain raw { type filter hook prerouting priority raw; tcp dport 8080 tcp flags syn notrack; }
  chain input {
    type filter hook input priority filter
    tcp dport 8080 ct state invalid,untracked synproxy mss 1460 wscale 7 timestamp sack-perm
    ct state invalid drop
  }
}
"""


@in_guest
def test_xdp_synproxy_answers_syns_from_the_kernels_hook(unstarted_broker, veth):
    broker, tool = unstarted_broker, f"{BUILD}/selftests/xdp_synproxy --iface v0 --single"
    broker.serve("--kernel-fallback")
    veth.accept_xdp_frames()
    veth.peer.run("ethtool -K v1 tx off")
    veth.host.run("nft -f -", stdin=SYNPROXY_RULES)
    veth.host.run("sysctl net.ipv4.tcp_syncookies=2 net.netfilter.nf_conntrack_tcp_loose=0")
    loaded = broker.run(f"{tool} --ports 8080 --mss4 1460 --mss6 1440 --wscale 7 --ttl 64")
    assert "Total SYNACKs generated: 0" in loaded.stdout
    with (
        veth.host.socket(socket.AF_INET, socket.SOCK_STREAM) as server,
        veth.peer.socket(socket.AF_INET, socket.SOCK_STREAM) as client,
    ):
        server.bind((veth.address, 8080))
        server.listen()
        server.settimeout(30)
        client.settimeout(30)
        client.connect((veth.address, 8080))
        server.accept()[0].close()
    assert "Total SYNACKs generated: 1" in broker.run(tool).stdout
    [program] = broker.status()["programs"]
    assert "bpf_xdp_ct_lookup" in program["fallback"]
