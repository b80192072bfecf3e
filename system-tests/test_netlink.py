"""Route netlink under the broker, with real tools."""

import os
import random
import select
import signal
import subprocess
import textwrap
import time

import pytest
from harness import example, wait_until

ATTACH = f"ip link set dev v0 xdp obj {example('drop')} sec xdp"


def xdp_of(broker, where=None, name="v0"):
    return broker.json(f"ip -j -d link show dev {name}", where)[0].get("xdp")


def read_until(process, text):
    seen = ""

    def has_arrived():
        nonlocal seen
        while select.select([process.stdout], [], [], 0)[0]:
            chunk = os.read(process.stdout.fileno(), 65536)
            assert chunk, f"it ended after {seen!r}: {process.stderr and process.stderr.read()}"
            seen += chunk.decode()
        return text in seen

    wait_until(has_arrived, repr(text))
    return seen


def start_monitor(broker):
    """Returns once it is listening."""
    monitor = broker.start("ip -d monitor link")

    def hears_a_change():
        broker.home.run("ip link set dev lo alias ready")
        return select.select([monitor.stdout], [], [], 0.1)[0]

    wait_until(hears_a_change, "ip monitor")
    return monitor


def kill_broker(broker):
    os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)


def test_ip_changes_a_link_and_its_program_in_one_request(broker, veth):
    broker.home.run("ip link set dev v0 down")
    broker.run(f"ip link set dev v0 up mtu 1400 xdpgeneric obj {example('pass')} sec xdp")
    link = broker.json("ip -j -d link show dev v0")[0]
    assert (link["mtu"], link["xdp"]["mode"], link["xdp"]["prog"]["name"]) == (1400, 2, "pass")
    assert veth.peer.ping(veth.address)
    assert "XDP can't be active" in broker.run(ATTACH, check=False).stderr

    shown = broker.json("bpftool -j net show")[0]["xdp"]
    assert [(one["devname"], one["mode"], one["id"]) for one in shown] == [
        ("v0", "generic", link["xdp"]["prog"]["id"])
    ]


def test_busybox_ip_works(broker, veth):
    broker.run(ATTACH)
    broker.run("busybox ip link set dev v0 mtu 1300")
    broker.run("busybox ip address add 10.7.0.1/24 dev v0")
    shown = broker.run("busybox ip address show dev v0").stdout
    assert "mtu 1300" in shown and "10.7.0.1/24" in shown
    broker.run("busybox ip address flush dev v0")
    assert "inet" not in broker.home.run("ip address show dev v0").stdout


def test_ip_monitor_outlives_the_broker_and_ends_by_a_signal(broker, veth):
    monitor = start_monitor(broker)
    kill_broker(broker)
    broker.run(ATTACH)
    read_until(monitor, f"prog/xdp id {xdp_of(broker)['prog']['id']}")
    os.killpg(monitor.pid, signal.SIGTERM)
    assert monitor.wait(timeout=10) != 0


def test_an_ack_waits_in_the_socket_while_the_broker_restarts(broker, veth):
    script = """
        import os, socket, struct, sys
        route = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        link = struct.pack("BxHiII", 0, 0, socket.if_nametoindex("v0"), 0, 0)
        bad_program = struct.pack("HHHHi", 12, 43, 8, 1, 900)
        route.send(struct.pack("IHHII", 44, 19, 5, 1, 0) + link + bad_program)
        os.kill(int(sys.argv[1]), 9)
        print(os.strerror(-struct.unpack_from("i", route.recv(4096), 16)[0]))
    """
    pid = broker.status()["pids"]["broker"]
    done = broker.run(["/usr/bin/python3", "-c", textwrap.dedent(script), pid])
    assert done.stdout == "Bad file descriptor\n"


@pytest.mark.parametrize(
    "mode, flags, answer", [("xdp", 0, "Device or resource busy"), ("xdpgeneric", 2, "Success")]
)
def test_a_socket_that_escapes_the_broker_cannot_detach(broker, veth, mode, flags, answer):
    """In a mode other than our steering program's, the kernel finds nothing to refuse."""
    broker.run(f"ip link set dev v0 {mode} obj {example('drop')} sec xdp")
    script = """
        import os, socket, struct, sys
        route = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        link = struct.pack("BxHiII", 0, 0, socket.if_nametoindex("v0"), 0, 0)
        detach = struct.pack("HHHHiHHI", 20, 43, 8, 1, -1, 8, 3, int(sys.argv[1]))
        os.dup2(route.fileno(), 50)
        os.write(50, struct.pack("IHHII", 52, 19, 5, 1, 0) + link + detach)
        print(os.strerror(-struct.unpack_from("i", os.read(50, 4096), 16)[0]))
    """
    done = broker.run(["/usr/bin/python3", "-c", textwrap.dedent(script), str(flags)])
    assert done.stdout == f"{answer}\n"
    assert xdp_of(broker)["prog"]["name"] == "drop"
    assert "cannot follow" in broker.log()


def test_ip_attaches_under_a_low_hard_limit_of_open_files(broker, veth):
    broker.home.run(["prlimit", "--nofile=100:200", *broker.command(f"run -- {ATTACH}")])
    assert xdp_of(broker)["prog"]["name"] == "drop"
    assert "v0" in broker.run("prlimit --nofile=20:20 ip link show").stdout


def test_ip_is_told_the_truth_while_the_broker_is_killed_again_and_again(broker, veth):
    broker.run(f"bpftool prog load {example('pass')} /sys/fs/bpf/pass")
    # An attach that ran twice would be refused, and a lost reply would hang ip.
    script = """
        while [ ! -e $0 ]; do
          ip link set dev v0 xdp pinned /sys/fs/bpf/pass
          ip link set dev v0 xdp off
          echo round
        done
    """
    ending = broker.directory.parent / "end"
    client = broker.start(["sh", "-ec", script, ending], stderr=subprocess.PIPE)
    pauses = random.Random(1)
    for _ in range(int(os.environ.get("NETLINK_KILLS", "8"))):
        read_until(client, "round")
        victim = broker.status()["pids"]["broker"]
        time.sleep(pauses.uniform(0, 0.1))
        os.kill(victim, signal.SIGKILL)
    ending.touch()
    assert (client.communicate(timeout=30)[1], client.returncode) == ("", 0)


def test_a_program_attached_without_the_broker_is_left_alone(broker, veth):
    broker.home.run(ATTACH)
    assert xdp_of(broker)["mode"] == 1
    refused = broker.run(
        f"ip -force link set dev v0 xdp obj {example('pass')} sec xdp", check=False
    )
    assert refused.returncode != 0
    assert broker.run("ip link set dev v0 xdp off", check=False).returncode != 0
    assert broker.home.json("ip -j -d link show dev v0")[0]["xdp"]["prog"]["name"] == "drop"


def test_a_filter_keeps_working_when_its_interface_moves(broker, veth, new_namespace):
    broker.run(f"ip link set dev v0 xdp obj {example('ping_responder')} sec xdp")
    elsewhere = new_namespace()
    broker.home.run(f"ip link set dev v0 netns {elsewhere.pid}")
    elsewhere.run("ip link set dev v0 up")
    veth.peer.run("ip neighbour replace 10.0.0.1 dev v1 lladdr 02:00:00:00:00:01")
    assert xdp_of(broker, elsewhere)["prog"]["name"] == "ping_responder"
    assert veth.peer.ping(veth.address)


def test_a_namespace_is_released_when_nothing_else_holds_it(broker, veth):
    broker.run(f"ip link set dev v1 xdp obj {example('drop')} sec xdp", veth.peer)
    broker.home.run("mount -t tmpfs tmpfs /run")
    broker.home.run(f"ip netns attach kept {veth.peer.pid}")
    veth.peer.close()
    kill_broker(broker)
    assert not broker.home.ping(veth.peer_address, timeout=1)
    assert broker.json("ip -n kept -j -d link show dev v1")[0]["xdp"]["prog"]["name"] == "drop"

    broker.home.run("ip netns delete kept")
    wait_until(lambda: "v0" not in broker.home.run("ip link show").stdout, "the veth to go")
    assert broker.status()["ports"] == []


def test_a_new_interface_ignores_its_program_as_in_the_kernel(broker, host):
    for run, name in (host.run, "native"), (broker.run, "ours"):
        add = f"ip link add name {name} xdp obj {example('drop')} sec xdp type veth"
        run(add)
        assert "xdp" not in run(f"ip link show {name}").stdout
        assert "File exists" in run(add, check=False).stderr
