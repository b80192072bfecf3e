"""What outlives every process, and the clients that outlive `stop`."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from harness import example, wait_until
from harness.processes import has_ended
from survivors import PINS, Client, furnish, view
from traffic import attach


def state_of(broker):
    """It is mounted in the broker's namespace."""
    return Path(f"/proc/{broker.home.pid}/root{broker.directory}/state")


def is_steered(veth):
    return "xdp" in veth.host.json("ip -j link show v0")[0]


def end(broker, how):
    if how == "kill all":
        broker.kill_all()
        return
    pids = broker.status()["pids"].values()
    os.kill(broker.process.pid, how)
    assert broker.process.wait(30) == (-how if how == signal.SIGKILL else 0)
    wait_until(lambda: all(map(has_ended, pids)), "its children to end")


@pytest.mark.parametrize("how", ["kill all", signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_ports_stay_shut_and_the_next_serve_brings_everything_back(broker, veth, how):
    furnish(broker, veth)
    before = view(broker)
    end(broker, how)
    assert not veth.peer.ping(veth.address, timeout=1)
    broker.serve()
    assert view(broker) == before
    assert not veth.peer.ping(veth.address, timeout=1)
    broker.run(f"rm -r {PINS}")
    attach(broker, "v0", example("pass"))
    assert veth.peer.ping(veth.address)
    assert broker.status()["maps"] == []
    assert broker.status()["programs"][0]["id"] > max(old["id"] for old in before[2])


@pytest.mark.parametrize("how", ["kill all", signal.SIGTERM])
def test_with_fail_open_they_pass_meanwhile(unstarted_broker, veth, how):
    unstarted_broker.serve("--fail-open")
    furnish(unstarted_broker, veth)
    end(unstarted_broker, how)
    assert veth.peer.ping(veth.address)
    unstarted_broker.serve("--fail-open")
    assert not veth.peer.ping(veth.address, timeout=1)


def test_a_broker_with_nothing_to_keep_leaves_nothing(broker):
    broker.run("true")
    end(broker, signal.SIGTERM)
    assert not state_of(broker).exists()


def test_removing_the_directory_of_a_dead_broker_discards_its_state(broker, veth):
    furnish(broker, veth)
    broker.kill_all()
    broker.home.run(f"rm -rf {broker.directory}", check=False)  # The mount points stay.
    broker.serve()
    assert broker.status()["programs"] == []
    wait_until(lambda: not is_steered(veth), "the steering program to go")


def test_stop_detaches_with_no_process_left(broker, veth):
    settings = "sysctl net.ipv4.conf.lo"
    before = veth.host.run(settings).stdout, veth.host.json("ip -d -j link")
    furnish(broker, veth)
    attach(broker, "lo", example("pass"))
    broker.kill_all()
    broker.cli("stop")
    assert (veth.host.run(settings).stdout, veth.host.json("ip -d -j link")) == before
    assert not state_of(broker).exists()
    assert "no broker answers" in broker.cli("stop", check=False).stderr
    broker.serve()
    assert broker.status()["maps"] == []


def test_a_link_lasts_as_long_as_the_fd_of_a_client_that_was_cut_off(broker, veth):
    client = Client(broker)
    assert client(f"(attached := link('{example('drop')}', 'v0'))") > 0
    for _ in range(2):
        broker.kill_all()
        broker.serve()
        assert not veth.peer.ping(veth.address, timeout=1)
        assert len(broker.status()["ports"]) == 1
    client("os.close(attached)")
    wait_until(lambda: not is_steered(veth), "the link to go")
    client.close()
    wait_until(lambda: broker.status()["programs"] == [], "its program to go")


def test_the_pins_of_a_mount_that_died_are_recovered(broker, veth, tmp_path):
    client = Client(broker)
    assert client(f"os.system('mount -t bpf bpf {tmp_path}; mkdir {tmp_path}/a')") == 0
    assert client(f"libbpf.bpf_obj_pin(link('{example('drop')}', 'v0'), b'{tmp_path}/a/link')") == 0
    for _ in range(2):
        broker.kill_all()
        client.process.kill()
        broker.serve()
        assert broker.run("find /sys/fs/bpf -type f").stdout == "/sys/fs/bpf/recovered-1/a/link\n"
    assert not veth.peer.ping(veth.address, timeout=1)
    broker.run("rm -r /sys/fs/bpf/recovered-1")
    assert broker.status()["ports"] == []


def test_with_systemds_fd_store_clients_outlive_a_kill_of_everything(unstarted_broker, veth):
    broker = unstarted_broker
    manager = broker.use_service_manager()
    broker.serve()
    client = Client(broker)
    assert client("update(fd := create(), 1, 2)") == 0
    assert client(f"link('{example('drop')}', 'v0')") > 0
    wait_until(lambda: manager.last("WATCHDOG"), "the watchdog to be fed")
    broker.cli("status")
    broker.kill_all()
    client.begin(
        "[lookup(fd, 1), libbpf.bpf_obj_pin(fd, b'/sys/fs/bpf/m'), os.listdir('/sys/fs/bpf')]"
    )
    assert not veth.peer.ping(veth.address, timeout=1)
    broker.serve()
    assert client.result() == [2, 0, ["m"]]
    client.close()
    wait_until(lambda: not is_steered(veth), "the link to go with its client")
    broker.cli("stop")
    wait_until(lambda: manager.stored == {}, "the store to be emptied")


def overwrite(file):
    file.write_bytes(b"\xaa" * file.stat().st_size)


def change_row(file):
    file.write_bytes(file.read_bytes().replace(b"hash", b"hush"))


def cut_short(directory):
    for file in directory.iterdir():
        os.truncate(file, 1)


DAMAGE = {
    "newer": ("version", lambda file: file.write_text("2\n"), "from a newer xdp-broker"),
    "no version": ("version", Path.unlink, "version is damaged"),
    "garbage records": ("records.db", overwrite, "records.db is damaged"),
    "empty records": ("records.db", lambda file: os.truncate(file, 0), "records.db is damaged"),
    "no records": ("records.db", Path.unlink, "records.db is damaged"),
    "a changed record": ("records.db", change_row, "wrong checksum"),
    "garbage pins": ("bpffs.db", overwrite, "bpffs.db is damaged"),
    "short memory": ("memory", cut_short, "is malformed"),
    "no memory": ("memory", lambda directory: max(directory.iterdir()).unlink(), "is missing"),
}


@pytest.mark.parametrize(("name", "damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_or_newer_state_is_named_and_kept(broker, veth, name, damage, message):
    def contents():
        files = [*state.glob("memory/*"), *state.glob("version"), *state.glob(name)]
        return {file: file.read_bytes() for file in files if file.is_file()}

    state = state_of(broker)
    furnish(broker, veth)
    broker.kill_all()
    damage(state / name)
    damaged = contents()
    for command in "serve", "run -- true":
        refused = broker.cli(command, check=False)
        assert refused.returncode != 0
        assert message in refused.stderr
        assert "`xdp-broker stop` discards it" in refused.stderr
    assert contents() == damaged
    assert is_steered(veth)
    broker.cli("stop")
    wait_until(lambda: not is_steered(veth), "the steering program to go")
    broker.serve()


def test_a_client_cannot_fault_us_by_cutting_an_array_short(broker, veth, compile_bpf):
    program = compile_bpf('int count; SEC("xdp") int f(void* ctx) { return ++count ? 2 : 0; }')
    attach(broker, "v0", program)
    pids, client = broker.status()["pids"], Client(broker)
    client(f"(fd := libbpf.bpf_map_get_fd_by_id({broker.status()['maps'][0]['id']}))")
    assert client("os.ftruncate(fd, 0)") == "EINVAL"
    cut = "os.truncate(f'/proc/self/fd/{fd}', 0)"
    client(cut)
    assert veth.peer.ping(veth.address)
    client(cut)
    assert client("lookup(fd, 0)") >= 0
    assert broker.status()["pids"] == pids
    client(cut)
    broker.cli("restart")
    assert veth.peer.ping(veth.address)


def processes_in(namespace):
    wanted, found = os.readlink(namespace.path), set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(process / "ns/net") == wanted:
                found.add(int(process.name))
    return found


@pytest.mark.parametrize("how", ["stop", "SIGTERM"])
def test_a_client_outlives_the_broker(broker, veth, how):
    furnish(broker, veth)
    client = Client(broker)
    client("(fd := create())")
    client("(routes := socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)).bind((0, 0x10))")
    client("os.dup2((pair := socket.socketpair())[0].fileno(), 1000)")
    client.begin("len(routes.recv(4096)) > 0")
    call = Path(f"/proc/{client.process.pid}/syscall")
    wait_until(lambda: call.read_text().startswith("45 "), "it to wait in recvfrom")
    if how == "stop":
        broker.cli("stop")
    else:
        end(broker, signal.SIGTERM)

    veth.host.run("ip address add 192.0.2.1/32 dev lo")
    assert client.result()
    assert client("[os.write(1000, b'x'), pair[1].recv(1).decode()]") == [1, "x"]
    assert client("[os.statvfs('/').f_bsize > 0, os.readlink('/proc/self/root')]") == [True, "/"]
    assert client("os.system('ip route >/dev/null')") == 0
    assert client("[errno.errorcode[-result] for result in (create(), lookup(fd, 0))]") == [
        "ENOTCONN",
        "ENOTCONN",
    ]
    client.close()
    broker.process.wait(30)
    wait_until(lambda: processes_in(broker.home) == {broker.home.pid}, "our last process to end")
