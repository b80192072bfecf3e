"""A DPDK port on a PCI NIC. scripts/vm-test-nic runs this in a guest with two NICs on one hub."""

import os
import signal
from pathlib import Path

import pytest
from harness import example
from harness.commands import execute
from traffic import attach, port, transfer

# The first is taken from the kernel and given to DPDK; the second is its peer.
ADDRESSES = os.environ.get("TEST_PCI_NICS", "").split()
pytestmark = pytest.mark.skipif(not ADDRESSES, reason="run scripts/vm-test-nic")
HUGEPAGES = Path("/proc/sys/vm/nr_hugepages")


def bind(address, driver):
    device = Path("/sys/bus/pci/devices") / address
    execute(f"modprobe {driver}")
    if (device / "driver").exists():
        (device / "driver/unbind").write_text(address)
    (device / "driver_override").write_text(driver)
    Path("/sys/bus/pci/drivers_probe").write_text(address)
    return device


@pytest.mark.parametrize(("pages", "cure"), [(0, "vm.nr_hugepages"), (64, "dpdk-devbind.py")])
def test_serve_says_what_a_nic_lacks(unstarted_broker, pages, cure):
    bind(ADDRESSES[0], "e1000")
    HUGEPAGES.write_text(str(pages))
    done = unstarted_broker.cli(f"serve --port dp0={ADDRESSES[0]}", check=False)
    assert done.returncode != 0
    assert cure in done.stderr


def test_ping_and_tcp_cross_the_nic(unstarted_broker, host, peer):
    broker = unstarted_broker
    HUGEPAGES.write_text("64")
    bind(ADDRESSES[0], "uio_pci_generic")
    (name,) = os.listdir(bind(ADDRESSES[1], "e1000") / "net")
    execute(f"ip link set {name} netns {peer.pid}")
    peer.run("ip -batch -", stdin=f"address add 10.0.0.2/24 dev {name}\nlink set {name} up\n")
    broker.serve(f"--port dp0={ADDRESSES[0]}")
    host.run("ip address add 10.0.0.1/24 dev dp0")
    assert peer.ping("10.0.0.1", timeout=30)

    attach(broker, "dp0", example("drop"))
    assert not peer.ping("10.0.0.1", timeout=2)
    attach(broker, "dp0", example("pass"))
    transfer(peer, host, "10.0.0.1", megabytes=2)
    transfer(host, peer, "10.0.0.2", megabytes=2)

    host.run("ip link set dp0 mtu 9000")
    peer.run(f"ip link set {name} mtu 9000")
    assert peer.ping("-s 8000 10.0.0.1", timeout=30)

    host.run("sysctl net.ipv4.icmp_echo_ignore_all=1")
    attach(broker, "dp0", example("ping_responder"))
    os.kill(broker.status()["pids"]["dataplane"], signal.SIGKILL)
    assert peer.ping("10.0.0.1", timeout=55)
    assert port(broker, "dp0")["counters"]["verdicts"]["tx"] > 0
