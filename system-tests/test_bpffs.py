"""Object fds and pins across runs and restarts, and what they cost the supervisor."""

import json
import os
import signal
import subprocess
from pathlib import Path

from harness import example, wait_until
from harness.processes import suspend

PYTHON = ["/usr/bin/python3", "-u", "-c"]
PRELUDE = """
import ctypes, mmap, os
libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
HASH, ARRAY, RINGBUF, MMAPABLE = 1, 2, 27, 1 << 10

def create(kind, name, flags=0):
    options = (ctypes.c_uint32 * 8)(32, 0, 0, 0, 0, 0, 0, flags)
    sizes = (0, 0, 4096) if kind == RINGBUF else (4, 8, 1)
    fd = libbpf.bpf_map_create(kind, name.encode(), *sizes, options)
    assert fd >= 0, fd
    return fd
"""


def map_names(broker):
    names = (each.get("name", "") for each in broker.json("bpftool --json map show"))
    return {name for name in names if name.startswith("my_")}


def step(client):
    client.stdin.write("\n")
    client.stdin.flush()
    return client.stdout.readline().strip()


def test_bpftool_lists_pin_paths_without_exact_procfs(broker):
    broker.run("bpftool map create /sys/fs/bpf/one type hash key 4 value 4 entries 1 name one")
    shown = broker.json("bpftool --json --bpffs map show pinned /sys/fs/bpf/one")
    assert shown["pinned"] == ["/sys/fs/bpf/one"]
    assert broker.run("ls /sys/fs/bpf").stdout == "one\n"
    assert not broker.home.run("find /sys/fs/bpf -name one").stdout


def test_fds_and_mappings_survive_a_restart_and_still_release_their_maps(broker):
    script = """
by_fd, ring = create(HASH, "my_fd"), create(RINGBUF, "my_ring")
array = create(ARRAY, "my_mapping", MMAPABLE)
mapping = mmap.mmap(array, 4096)
mapping[0] = 5
print("created"); input()
value = ctypes.c_uint64()
libbpf.bpf_map_lookup_elem(array, ctypes.byref(ctypes.c_uint32(0)), ctypes.byref(value))
print(value.value, libbpf.bpf_map_freeze(array), libbpf.bpf_map_freeze(by_fd)); input()
for fd in by_fd, array, ring: os.close(fd)
print("closed"); input()
mapping.close()
print("unmapped"); input()
"""
    client = broker.start([*PYTHON, PRELUDE + script], stdin=subprocess.PIPE)
    assert client.stdout.readline() == "created\n"
    broker.restart("broker")
    assert map_names(broker) == {"my_fd", "my_mapping", "my_ring"}
    assert step(client) == "5 -16 0"
    assert step(client) == "closed"
    assert map_names(broker) == {"my_mapping"}
    assert step(client) == "unmapped"
    assert map_names(broker) == set()


def test_what_is_let_go_while_the_broker_is_down_is_released(broker):
    script = """
fds = [create(HASH, "my_fd"), create(ARRAY, "my_array", MMAPABLE)]
for name in "pin", "kept":
    fds.append(create(HASH, f"my_{name}"))
    libbpf.bpf_obj_pin(fds[-1], f"/sys/fs/bpf/{name}".encode())
print("created"); input()
for fd in fds: os.close(fd)
os.unlink("/sys/fs/bpf/pin")
print("closed"); input()
"""
    client = broker.start([*PYTHON, PRELUDE + script], stdin=subprocess.PIPE)
    assert client.stdout.readline() == "created\n"
    old = broker.status()["pids"]["broker"]
    suspend(old)
    try:
        assert step(client) == "closed"
    finally:
        os.kill(old, signal.SIGKILL)
    wait_until(broker.answers, "a broker")
    assert map_names(broker) == {"my_kept"}


def test_reading_a_pin_outlasts_the_broker_and_can_be_interrupted(broker):
    pins = "/sys/fs/bpf/programs pinmaps /sys/fs/bpf/maps"
    broker.run(f"bpftool prog loadall {example('protocol_counter')} {pins}")
    script = """
import os
print(os.getpid()); input()
print(len(open("/sys/fs/bpf/maps/blocked").readlines()))
"""
    readers = [broker.start([*PYTHON, script], stdin=subprocess.PIPE) for _ in range(2)]
    pids = [int(reader.stdout.readline()) for reader in readers]
    patient, killed = readers

    old = broker.status()["pids"]["broker"]
    suspend(old)
    try:
        for reader, pid in zip(readers, pids, strict=True):
            reader.stdin.write("\n")
            reader.stdin.flush()
            wchan = Path(f"/proc/{pid}/wchan")
            wait_until(lambda path=wchan: path.read_text() == "request_wait_answer", "FUSE")
        os.kill(pids[1], signal.SIGKILL)
        killed.wait(timeout=10)
    finally:
        os.kill(old, signal.SIGKILL)
    assert int(patient.stdout.readline()) >= 256


def test_a_private_mount_ends_with_its_namespace(broker, tmp_path):
    create = f"bpftool map create {tmp_path}/map type hash key 4 value 4 entries 1 name my_map"
    script = f"mount -t bpf bpf {tmp_path} && {create} && bpftool --json map show name my_map"
    assert json.loads(broker.run(["unshare", "--mount", "sh", "-c", script]).stdout)["id"] > 0
    wait_until(lambda: map_names(broker) == set(), "the pin to go")


def test_cycles_of_create_and_close_leave_no_fds_behind(broker):
    script = """
for _ in range(200):
    for kind, flags in (HASH, 0), (ARRAY, MMAPABLE), (RINGBUF, 0):
        os.close(create(kind, "my_map", flags))
"""
    pid = broker.status()["pids"]["broker"]
    supervisor = int(Path(f"/proc/{pid}/stat").read_text().rsplit(")")[1].split()[1])

    def open_fds():
        return sum(len(os.listdir(f"/proc/{each}/fd")) for each in (pid, supervisor))

    # One fd that watches all arrays comes with the first of them.
    broker.run([*PYTHON, PRELUDE + 'create(ARRAY, "first", MMAPABLE)'])
    before = open_fds()
    broker.run([*PYTHON, PRELUDE + script])
    assert map_names(broker) == set()
    wait_until(lambda: open_fds() <= before, "the fds to close")
