"""Many clients and many objects leave nothing behind. SCALE_CYCLES chooses a longer run."""

import os
import subprocess

from harness import wait_until
from harness.processes import status_of

CYCLES = int(os.environ.get("SCALE_CYCLES", "2000"))

CHURN = """
import ctypes, os, sys
libbpf = ctypes.CDLL("libbpf.so.1")
for _ in range(int(sys.argv[1])):
    os.close(libbpf.bpf_map_create(1, b"churn", 4, 4, 16, None))
"""


def count_fds(pids):
    return {name: len(os.listdir(f"/proc/{pid}/fd")) for name, pid in pids.items()}


def heap_kib(pid):
    return int(status_of(pid)["RssAnon"].split()[0])


def settle(broker):
    wait_until(lambda: not any(broker.status()[kind] for kind in ("clients", "maps")), "quiet")


def churn(broker, cycles):
    broker.run(["/usr/bin/python3", "-Sc", CHURN, cycles], timeout=60 + cycles / 100)
    settle(broker)


def await_fds(pids, at_most):
    def are_back():
        return all(count <= at_most[name] for name, count in count_fds(pids).items())

    wait_until(are_back, f"no more fds than {at_most}")


def test_64_clients_are_served_at_once(broker):
    churn(broker, 1)
    pids = broker.status()["pids"]
    before = count_fds(pids)
    script = "bpftool map create $0 type hash key 4 value 4 entries 1 name m; read -r _; rm $0"
    clients = [
        broker.start(["sh", "-c", script, f"/sys/fs/bpf/m{number}"], stdin=subprocess.PIPE)
        for number in range(64)
    ]
    wait_until(lambda: len(broker.status()["maps"]) == 64, "a map from each", timeout=60)
    assert len(broker.status()["clients"]) == 64
    for client in clients:
        client.stdin.close()
    assert {client.wait(60) for client in clients} == {0}
    settle(broker)
    await_fds(pids, before)


def test_creating_and_closing_leaves_fds_and_memory_flat(broker):
    churn(broker, 500)
    pids = broker.status()["pids"]
    fds, heaps = count_fds(pids), {name: heap_kib(pid) for name, pid in pids.items()}
    churn(broker, CYCLES)
    await_fds(pids, fds)
    growth = {name: heap_kib(pid) - heaps[name] for name, pid in pids.items()}
    print(f"{CYCLES} cycles, growth in KiB: {growth}")
    assert max(growth.values()) < 2048
