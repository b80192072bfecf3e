"""A DPDK port on a PCI NIC, in a guest whose cable 0 joins two igb or two e1000."""

import os
import signal
from pathlib import Path

import pytest
from cables import needs_cables, plugged
from harness import example
from harness.commands import execute
from harness.processes import status_of
from traffic import attach, port, transfer

pytestmark = needs_cables
NIC = "0000:01:00.0"  # cable0-near
DEVICES = Path("/sys/bus/pci/devices")
HUGEPAGES = Path("/proc/sys/vm/nr_hugepages")
HAS_IOMMU = (DEVICES / NIC / "iommu_group").exists()
KERNEL_DRIVER, DPDK_DRIVER = ("igb", "vfio-pci") if HAS_IOMMU else ("e1000", "uio_pci_generic")
needs_igb = pytest.mark.skipif(not HAS_IOMMU, reason="for igb on vfio-pci")


def bind(address, driver):
    device = DEVICES / address
    execute(f"modprobe {driver}")
    if (device / "driver").exists():
        (device / "driver/unbind").write_text(address)
    (device / "driver_override").write_text(driver)
    Path("/sys/bus/pci/drivers_probe").write_text(address)
    return device


@pytest.fixture
def wire(peer):
    HUGEPAGES.write_text("64")
    with plugged("cable0-far", peer, "v1", "10.0.0.2"):
        yield


def serve(broker, address, options=""):
    bind(address, DPDK_DRIVER)
    broker.serve(f"--port dp0={address} {options}")
    broker.home.run("ip address add 10.0.0.1/24 dev dp0")


@pytest.mark.parametrize(("pages", "cure"), [(0, "vm.nr_hugepages"), (64, "dpdk-devbind.py")])
def test_serve_says_what_a_nic_lacks(unstarted_broker, pages, cure):
    bind(NIC, KERNEL_DRIVER)
    HUGEPAGES.write_text(str(pages))
    done = unstarted_broker.cli(f"serve --port dp0={NIC}", check=False)
    assert done.returncode != 0
    assert cure in done.stderr


def test_ping_and_tcp_cross_the_nic(wire, unstarted_broker, host, peer):
    broker = unstarted_broker
    serve(broker, NIC)
    assert peer.ping("10.0.0.1", timeout=30)
    assert int(status_of(broker.status()["pids"]["dataplane"])["CapPrm"], 16) == 0

    attach(broker, "dp0", example("drop"))
    assert not peer.ping("10.0.0.1", timeout=2)
    attach(broker, "dp0", example("pass"))
    transfer(peer, host, "10.0.0.1", megabytes=2)
    transfer(host, peer, "10.0.0.2", megabytes=2)

    host.run("ip link set dp0 mtu 9000")
    peer.run("ip link set v1 mtu 9000")
    assert peer.ping("-s 8000 10.0.0.1", timeout=30)

    host.run("sysctl net.ipv4.icmp_echo_ignore_all=1")
    attach(broker, "dp0", example("ping_responder"))
    os.kill(broker.status()["pids"]["dataplane"], signal.SIGKILL)
    assert peer.ping("10.0.0.1", timeout=55)
    assert port(broker, "dp0")["counters"]["verdicts"]["tx"] > 0


@needs_igb
def test_two_queues_forward_and_pass(wire, unstarted_broker, host, peer):
    broker = unstarted_broker
    serve(broker, NIC, "--cpus 0,1")
    host.run("sysctl net.ipv4.icmp_echo_ignore_all=1")
    attach(broker, "dp0", example("ping_responder"))
    for source in range(10, 26):
        peer.run(f"ip address add 10.0.0.{source}/24 dev v1")
        assert peer.ping(f"-I 10.0.0.{source} 10.0.0.1", timeout=30)
        transfer(peer, host, "10.0.0.1", megabytes=source // 25)
    first, second = port(broker, "dp0")["queues"]
    assert all(queue["verdicts"][kind] > 0 for queue in (first, second) for kind in ("tx", "pass"))


def reaches_upper_devices_and_groups(host, peer):
    host.run("ip link add mv0 link dp0 address 00:00:5e:00:01:07 up type macvlan")
    host.run("ip address add 10.0.7.1/24 dev mv0")
    host.run("ip address add fd00::1234/64 dev dp0 nodad")
    host.run("sysctl net.ipv4.conf.dp0.arp_ignore=1")
    peer.run("ip address add 10.0.7.2/24 dev v1")
    peer.run("ip address add fd00::2/64 dev v1 nodad")
    assert peer.ping("10.0.7.1", timeout=30)
    assert peer.ping("fd00::1234", timeout=30)


def test_the_nic_receives_for_upper_devices_and_groups(wire, unstarted_broker, host, peer):
    serve(unstarted_broker, NIC)
    reaches_upper_devices_and_groups(host, peer)
