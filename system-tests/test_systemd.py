"""The package under real systemd, in the guest of scripts/vm-test-systemd.

The tests share one installation, in order. A program drops a flood of frames throughout.
"""

import json
import os
import select
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from harness import BUILD, example, wait_until
from harness.commands import execute, replace_executable
from survivors import Client
from traffic import TEST_ETHER_TYPE, numbered_frame

pytestmark = pytest.mark.skipif(
    "with-systemd" not in Path("/proc/cmdline").read_text().split(), reason="needs the guest"
)

PACKAGES = sorted(BUILD.glob("xdp-broker*.deb"))
CONFIG = Path("/etc/xdp-broker.toml")


def status():
    return json.loads(execute("xdp-broker status --json").stdout)


def unit(field):
    return execute(f"systemctl show --value -p {field} xdp-broker").stdout.strip()


def running_build():
    code = Path(f"/proc/{status()['pids']['dataplane']}/exe").read_bytes()
    return code.partition(b"xdp-broker build ")[2][:16]


def packet_socket(interface):
    made = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    made.bind((interface, TEST_ETHER_TYPE))
    return made


class Installed:
    """Has Broker's start(), for a Client."""

    @staticmethod
    def start(command, **options):
        return subprocess.Popen(
            ["xdp-broker", "run", "--", *command], text=True, stdout=subprocess.PIPE, **options
        )


class Firewall:
    def __init__(self):
        execute("ip link add v0 up type veth peer name v1")
        execute("ip link set v1 up")
        execute(f"xdp-broker run -- ip link set dev v0 xdp obj {example('drop')} sec xdp")
        self.stack, self.ending = packet_socket("v0"), threading.Event()
        self.client = Client(Installed)
        assert self.client("update(fd := create(), 1, 2)") == 0
        self.programs = status()["programs"]
        threading.Thread(target=self.flood, daemon=True).start()

    def flood(self):
        wire = packet_socket("v1")
        while not self.ending.wait(0.005):
            wire.send(numbered_frame(0))

    def has_leaked(self):
        return bool(select.select([self.stack], [], [], 0)[0])

    def check(self):
        """Nothing has passed, and all is as it was."""

        def drops():
            return status()["ports"][0]["counters"]["verdicts"]["drop"]

        wait_until(lambda: unit("ActiveState") == "active" and status()["healthy"], "health")
        before = drops()
        wait_until(lambda: drops() > before, "more frames")
        assert not self.has_leaked()
        assert status()["programs"] == self.programs
        assert self.client("[lookup(fd, 1), os.listdir('/sys/fs/bpf') is not None]") == [2, True]


@pytest.fixture(scope="module")
def firewall():
    execute(["dpkg", "--install", *PACKAGES])
    try:
        execute("systemctl start xdp-broker")
        yield Firewall()
    finally:
        print(execute("journalctl --no-pager -o cat -u xdp-broker").stdout)


def test_systemctl_restart(firewall):
    for _ in range(2):
        old = unit("MainPID")
        execute("systemctl restart xdp-broker")
        assert unit("MainPID") != old
        firewall.check()


def test_the_restart_command(firewall):
    old = unit("MainPID")
    execute("xdp-broker restart")
    firewall.check()
    assert unit("MainPID") == old
    assert unit("StatusText") == "healthy"


@pytest.mark.parametrize("blow", ["kill -9 of the unit", "a stopped supervisor"])
def test_systemd_brings_it_back(firewall, blow):
    old = unit("MainPID")
    if blow == "a stopped supervisor":
        os.kill(int(old), signal.SIGSTOP)
    else:
        execute("systemctl kill --signal=KILL xdp-broker")
    wait_until(lambda: unit("MainPID") not in (old, "0"), "a new supervisor")
    firewall.check()


def test_systemctl_restart_with_a_bad_config(firewall):
    good = CONFIG.read_text()
    CONFIG.write_text("cpus = [")
    assert execute("systemctl restart xdp-broker", check=False).returncode != 0
    firewall.check()
    assert str(CONFIG) in unit("StatusText")
    CONFIG.write_text(good)


def test_a_package_upgrade(firewall, tmp_path):
    for package in PACKAGES:
        tree = tmp_path / package.stem
        execute(["dpkg-deb", "--raw-extract", package, tree])
        for file in (tree / "usr/sbin").iterdir():
            replace_executable(file, file.read_bytes().replace(running_build(), b"b" * 16))
        version = package.name.split("_")[1]
        control = tree / "DEBIAN/control"
        control.write_text(control.read_text().replace(f" {version}", f" {version}+1"))
        execute(["dpkg-deb", "-Znone", "--build", tree, tmp_path / package.name])
    execute(["dpkg", "--install", *tmp_path.glob("*.deb")])
    assert running_build() == b"b" * 16
    firewall.check()


def test_systemctl_stop_detaches_and_the_client_lives_on(firewall):
    execute("systemctl stop xdp-broker")
    assert unit("Result") == "success"
    wait_until(firewall.has_leaked, "the flood to show")
    assert firewall.client("[os.system('ip route'), errno.errorcode[-create()]]") == [0, "ENOTCONN"]
    execute("systemctl start xdp-broker")
    assert status()["programs"] == []
    execute("dpkg --remove xdp-broker xdp-broker-jit xdp-broker-dpdk")
    assert "xdp-broker/state" not in Path("/proc/self/mounts").read_text()
