"""DPDK's drivers for hardware that we lack, by the fake in fake_nic.c."""

import shlex

import pytest
from harness import ROOT, example, wait_until
from harness.commands import execute
from traffic import attach, cable


@pytest.fixture(scope="module")
def fake_nic(tmp_path_factory):
    library = tmp_path_factory.mktemp("fake") / "fake_nic.so"
    flags = shlex.split(execute("pkg-config --cflags --libs libdpdk").stdout)
    source = ROOT / "system-tests/fake_nic.c"
    execute(["clang-19", "-shared", "-fPIC", "-Wall", "-Werror", source, "-o", library, *flags])
    return library


@pytest.fixture
def failure(unstarted_broker):
    return unstarted_broker.directory.parent / "failure"


@pytest.fixture
def broker(driver, fake_nic, failure, unstarted_broker, host, peer):
    broker = unstarted_broker
    broker.prefix = ["env", f"LD_PRELOAD={fake_nic}", f"FAKE_NIC={driver}"]
    broker.prefix += [f"FAKE_FAILURE={failure}", "ASAN_OPTIONS=verify_asan_link_order=0"]
    broker.serve(cable(host, peer, 0))
    host.run("ip address add 10.0.0.1/24 dev dp0")
    return broker


@pytest.mark.parametrize("driver", ["mlx5_pci", "net_ice"])
def test_a_change_that_takes_privileges_is_made_by_a_new_dataplane(broker, host, peer):
    attach(broker, "dp0", example("pass"))
    for change, made in (
        ("mtu 1400", "MTU 1400"),
        ("address 02:00:00:00:00:07", "address ending in 7"),
        ("promisc on", "promiscuous 1"),
    ):
        host.run(f"ip link set dp0 {change}")
        wait_until(lambda made=made: f"fake NIC: {made}\n" in broker.log(), made)
        peer.run("ip neighbour flush dev v1")
        assert peer.ping("10.0.0.1")
    assert broker.log().count("this change takes privileges") == 3


@pytest.mark.parametrize("driver", ["net_ena"])
def test_a_device_whose_watchdog_fires_is_reset(broker, failure, peer):
    failure.touch()
    wait_until(lambda: not failure.exists(), "the reset")
    assert peer.ping("10.0.0.1")
    assert "dp0: the device needs a reset" in broker.log()


@pytest.mark.parametrize("driver", ["net_bnxt"])
def test_a_driver_with_a_further_ring_has_buffers_to_spare(broker, peer):
    assert peer.ping("10.0.0.1")
