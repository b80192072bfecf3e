"""AF_XDP with zero-copy, in a guest whose cable 0 joins two igb and cable 1 two virtio-net."""

import statistics

import pytest
from cables import needs_cables, plugged
from harness import example, wait_until
from harness.processes import paused
from traffic import COUNTER, attach, frame_socket, numbered_frame, port, transfer

pytestmark = needs_cables
only_igb = pytest.mark.parametrize("cable", [0], ids=["igb"])
SETTINGS = "cat /sys/class/net/v0/napi_defer_hard_irqs /sys/class/net/v0/gro_flush_timeout"


@pytest.fixture(params=[0, 1], ids=["igb", "virtio"])
def cable(request):
    return request.param


@pytest.fixture
def nic(cable, unstarted_broker, host, peer):
    with (
        plugged(f"cable{cable}-near", host, "v0", "10.0.0.1"),
        plugged(f"cable{cable}-far", peer, "v1", "10.0.0.2"),
    ):
        yield
        unstarted_broker.cli("stop")


@pytest.fixture
def reflector(compile_bpf):
    return compile_bpf(COUNTER.replace("VERDICT", "XDP_TX"))


def come_back(peer, count, size=64):
    assert peer.ping("10.0.0.1", timeout=30)
    with frame_socket(peer, "v1") as wire:
        for first in range(0, count, 50):
            frames = [numbered_frame(first + number, size) for number in range(50)]
            for frame in frames:
                wire.send(frame)
            assert [wire.recv(4000) for _ in frames] == frames


@pytest.mark.parametrize("options", ["", "--always-spin"])
def test_forwarding_goes_on_after_bounces_and_restarts(
    nic, unstarted_broker, host, peer, reflector, options
):
    broker = unstarted_broker
    broker.serve(options)
    assert "native, with zero-copy" in broker.cli("doctor v0", check=False).stdout
    attach(broker, "v0", reflector)
    assert port(broker, "v0")["zero_copy"]
    come_back(peer, 5000)  # More than a ring's worth, so buffers go round.
    for _ in range(20):
        host.run("ip -batch -", stdin="link set v0 down\nlink set v0 up\n")
        come_back(peer, 50)
    for what in "dataplane", "broker", "gracefully":
        broker.restart(what)
        come_back(peer, 200)
    transfer(peer, host, "10.0.0.1", megabytes=2)
    assert broker.log().count("v0: steered") == 1
    broker.run("ip link set dev v0 xdp off")
    assert peer.ping("10.0.0.1", timeout=30)


@only_igb
def test_busy_polling_is_set_up_whole_and_undone(nic, broker, host, peer):
    def polls_during_a_transfer():
        transfer(peer, host, "10.0.0.1", megabytes=5)
        return host.json("nstat -jasz TcpExtBusyPollRxPackets")["kernel"]["TcpExtBusyPollRxPackets"]

    before = host.run("ethtool -k v0").stdout
    attach(broker, "v0", example("pass"))
    assert port(broker, "v0")["busy_poll"]
    assert "0" not in host.run(SETTINGS).stdout.split()
    assert peer.ping("10.0.0.1", timeout=30)
    # In a slow guest the interrupt may be first each time.
    wait_until(polls_during_a_transfer, "a busy poll that finds a frame")
    broker.restart("broker")
    broker.run("ip link set dev v0 xdp off")
    assert host.run(SETTINGS).stdout.split() == ["0", "0"]
    assert host.run("ethtool -k v0").stdout == before


@only_igb
def test_the_port_follows_channels_rings_and_mtu(nic, unstarted_broker, host, peer, reflector):
    broker = unstarted_broker
    broker.serve("--cpus 0,1")
    host.run("ethtool -L v0 combined 1")
    attach(broker, "v0", reflector)
    come_back(peer, 50)

    host.run("ethtool -L v0 combined 2")
    wait_until(lambda: len(port(broker, "v0")["queues"]) == 2, "a second queue")
    assert peer.ping("10.0.0.1", timeout=30)
    for _ in range(16):
        transfer(peer, host, "10.0.0.1", megabytes=0)
    assert all(queue["verdicts"]["pass"] > 0 for queue in port(broker, "v0")["queues"])

    # Ours are as large, so it gets larger ones.
    host.run("ethtool -G v0 rx 4096")
    wait_until(lambda: broker.log().count("v0: steered") == 3, "new sockets")
    come_back(peer, 9000)
    host.run("ethtool -G v0 rx 256")

    # This driver lets no MTU outgrow its buffers while any XDP program is attached.
    assert "Invalid argument" in host.run("ip link set v0 mtu 2000", check=False).stderr
    for mtu in 1000, 1500:
        host.run(f"ip link set v0 mtu {mtu}")
        come_back(peer, 100, size=mtu + 14)
    assert port(broker, "v0")["zero_copy"]


@only_igb
def test_a_drivers_refusal_is_passed_on_in_its_words(nic, broker, host):
    host.run("ip link set v0 mtu 9000")
    command = f"ip link set dev v0 xdp obj {example('pass')} sec xdp"
    kernel, ours = host.run(command, check=False), broker.run(command, check=False)
    assert "RX buffer size is too small" in kernel.stderr
    assert (ours.returncode, ours.stderr) == (kernel.returncode, kernel.stderr)


@only_igb
def test_after_a_full_ring_we_have_counted_what_the_driver_has(
    nic, broker, host, peer, compile_bpf
):
    def uncounted():
        """QEMU's igb itself counts nothing for a frame that finds no descriptor."""
        [link] = host.json("ip -j -s link show v0")
        received = link["stats64"]["rx"]
        ours = port(broker, "v0")["counters"]["frames"]
        return received["packets"] + received.get("missed_errors", 0) - ours

    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")))
    assert peer.ping("10.0.0.1", timeout=30)
    before = statistics.mode(uncounted() for _ in range(5))
    pids = broker.status()["pids"]
    # The supervisor would take the dataplane for hung, if sending is slow.
    with paused(pids["supervisor"]), paused(pids["dataplane"]), frame_socket(peer, "v1") as wire:
        for _ in range(5000):
            wire.send(numbered_frame(0))
    wait_until(lambda: port(broker, "v0")["counters"]["verdicts"]["drop"] >= 4096, "the ring")
    wait_until(lambda: uncounted() == before, "every frame")
