"""Processes that hang, that cannot start, or that run out of threads and fds."""

import contextlib
import ctypes
import os
import signal
import subprocess
import urllib.request

import pytest
from harness import example, wait_until
from harness.processes import has_ended, suspend, thread_names
from survivors import Client, furnish, steady_traffic
from traffic import attach

PTRACE_SEIZE, PTRACE_INTERRUPT, WALL = 0x4206, 0x4207, 0x40000000


def freeze_thread(thread):
    """Unlike SIGSTOP, this leaves the others running, and SIGCONT does not undo it."""
    for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
        assert ctypes.CDLL(None).ptrace(request, thread, None, None) == 0
    os.waitpid(thread, WALL)


def await_kill_of_frozen(thread):
    wait_until(lambda: os.waitpid(thread, WALL | os.WNOHANG)[0], "it to be killed")


@pytest.mark.parametrize("name", ["broker", "dataplane"])
def test_a_stopped_process_is_replaced_without_anyone_asking(broker, veth, name):
    attach(broker, "v0", example("pass"))
    pid = broker.status()["pids"][name]
    suspend(pid)
    wait_until(lambda: has_ended(pid), "it to be killed")
    assert veth.peer.ping(veth.address)
    assert broker.status()["healthy"]
    assert f"the {name} is hung" in broker.log()


@pytest.mark.parametrize(
    ("name", "thread"),
    [("dataplane", "worker/0"), ("dataplane", None), ("broker", None)],
    ids=["worker", "dataplane's main thread", "broker's main thread"],
)
def test_one_hung_thread_is_enough(broker, veth, name, thread):
    attach(broker, "v0", example("pass"))
    pid = broker.status()["pids"][name]
    frozen = thread_names(pid)[thread] if thread else pid
    freeze_thread(frozen)
    wait_until(lambda: broker.log().count("restarting it"), "its replacement")
    assert veth.peer.ping(veth.address)
    assert broker.status()["pids"][name] != pid
    with contextlib.suppress(ChildProcessError):
        await_kill_of_frozen(frozen)


@pytest.mark.parametrize(
    "names", ["broker", "dataplane", "supervisor", "supervisor broker dataplane"]
)
def test_status_and_stop_answer_whatever_is_stopped(broker, veth, names):
    furnish(broker, veth)
    pids = broker.status()["pids"]
    for name in names.split():
        suspend(pids[name])
    status = broker.cli("status", check=False, timeout=10)
    assert status.returncode == 0 or "supervisor (pid" in status.stderr
    with contextlib.suppress(ProcessLookupError):
        for name in names.split():
            os.kill(pids[name], signal.SIGSTOP)
    broker.cli("stop", timeout=30)
    assert all(map(has_ended, pids.values()))
    assert veth.peer.ping(veth.address)


SHARED_HASH = """
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1 << 19);
  __uint(pinning, LIBBPF_PIN_BY_NAME);
  __type(key, __u32);
  __type(value, __u32);
} shared SEC(".maps");

SEC("xdp") int churn(struct xdp_md* ctx) {
  __u32 key = ~(bpf_get_prandom_u32() % 64);
  bpf_map_update_elem(&shared, &key, &key, BPF_ANY);
  bpf_map_delete_elem(&shared, &key);
  return XDP_PASS;
}
"""
KEYS = 400_000
BATCH = f"libbpf.bpf_map_{{}}_batch(fd, keys, {{}}word({KEYS}), None)"
FILL, EMPTY = BATCH.format("update", "keys, "), BATCH.format("delete", "")


@pytest.fixture
def batches(broker, veth, compile_bpf):
    """A client that fills and empties a map which the program writes too, until it gets input."""
    attach(broker, "v0", compile_bpf(SHARED_HASH))
    client = Client(broker)
    client("(fd := libbpf.bpf_obj_get(b'/sys/fs/bpf/xdp/globals/shared'))")
    client(f"len(keys := (ctypes.c_uint * {KEYS})(*range({KEYS})))")
    client.begin(
        f"sorted({{{FILL} or {EMPTY} "
        f"for _ in iter(lambda: select.select([0], [], [], 0)[0], [0])}})"
    )
    return client


def test_a_broker_that_is_paused_with_a_lock_stops_no_worker(broker, veth, batches):
    pid = broker.status()["pids"]["broker"]

    def pause():
        os.kill(pid, signal.SIGSTOP)
        assert veth.peer.ping(veth.address)
        os.kill(pid, signal.SIGCONT)
        return "paused with a lock" in broker.log()

    with steady_traffic(veth):
        wait_until(pause, "a pause with a lock", timeout=60)
    assert batches("0") == [0]
    assert broker.status()["pids"]["broker"] == pid


def test_one_that_cannot_be_continued_is_killed_and_the_map_stays_sound(broker, veth, batches):
    def freeze():
        pid = broker.status()["pids"]["broker"]
        threads = [int(name) for name in os.listdir(f"/proc/{pid}/task") if int(name) != pid]
        frozen = []
        for thread in threads:
            with contextlib.suppress(AssertionError, ChildProcessError):  # It may just have ended.
                freeze_thread(thread)
                frozen.append(thread)
        assert veth.peer.ping(veth.address)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        for thread in frozen:
            with contextlib.suppress(ChildProcessError):
                await_kill_of_frozen(thread)
        return "does not let go of a map's lock" in broker.log()

    with steady_traffic(veth):
        wait_until(freeze, "a freeze with a lock", timeout=120)
    batches("0")
    batches.result()
    assert batches(f"[{FILL}, {EMPTY}, {FILL}, lookup(fd, 12345)]") == [0, 0, 0, 12345]


def test_a_broker_that_cannot_start_shows_as_unhealthy(unstarted_broker, veth, tmp_path):
    broker, key = unstarted_broker, tmp_path / "key"
    manager = broker.use_service_manager()
    broker.cli(f"keygen {key}")
    broker.serve(f"--store {tmp_path}/store --sign {key} --metrics 9464")
    attach(broker, "v0", example("pass"))
    key.rename(tmp_path / "away")
    os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)

    status = wait_until(lambda: (now := broker.status())["problem"] and now, "the problem")
    assert not status["healthy"]
    assert str(key) in status["problem"]
    assert f"UNHEALTHY: {status['problem']}" in broker.cli("status").stdout
    assert str(key) in broker.run("true", check=False).stderr
    assert str(key) in broker.cli("restart", check=False).stderr
    assert manager.last("STATUS").startswith("UNHEALTHY")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with veth.host.entered(), opener.open("http://127.0.0.1:9464/metrics") as page:
        assert {"xdp_broker_healthy 0", "xdp_broker_broker_up 0", "xdp_broker_dataplane_up 1"} <= {
            *page.read().decode().splitlines()
        }
    assert veth.peer.ping(veth.address)

    (tmp_path / "away").rename(key)
    wait_until(lambda: broker.status()["healthy"], "it to start")
    assert broker.log().count("the broker cannot start") == 1
    wait_until(lambda: manager.last("STATUS") == "healthy", "systemd to be told")

    key.unlink()
    os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)
    broker.cli("stop")
    assert "xdp" not in veth.host.json("ip -j link show v0")[0]


@pytest.mark.parametrize(
    ("limit", "refusal"), [("--nofile=120", "no fd for"), ("--as=1200000000", "address space")]
)
def test_idle_clients_leave_enough_to_serve_and_restart(unstarted_broker, limit, refusal):
    broker = unstarted_broker
    broker.prefix = ["prlimit", limit]
    broker.serve()
    first = Client(broker)
    assert first("update(fd := create(), 1, 2)") == 0
    pid = broker.status()["pids"]["broker"]
    if "--as" in limit:
        with open(f"/proc/{pid}/statm") as sizes:
            used = int(sizes.read().split()[0]) * 4096
        subprocess.run(["prlimit", f"--pid={pid}", f"--as={used + (40 << 20)}"], check=True)

    for _ in range(200):
        idle = broker.start("sh -c 'echo; exec sleep 300'", stderr=subprocess.STDOUT)
        if (line := idle.stdout.readline()) != "\n":
            break
    assert refusal in line
    assert broker.status()["pids"]["broker"] == pid
    broker.restart("broker")
    assert first("lookup(fd, 1)") == 2
    broker.cli("restart")
    assert first("lookup(fd, 1)") == 2
