"""Random SIGKILLs of every process but the supervisor, under traffic, loads and map updates.

SOAK_KILLS and SOAK_SEED choose a longer or another run; `pytest -s` prints the recovery times.
"""

import collections
import contextlib
import json
import os
import random
import re
import select
import signal
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time

from harness import patiently, wait_until
from harness.processes import descendants_of, has_ended

KILLS = int(os.environ.get("SOAK_KILLS", "16"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
VICTIMS = ["broker", "dataplane"] * 2 + ["compiler", "compiler", "writer", "loader"]
PINS = "/sys/fs/bpf/xdp/globals"  # Where ip pins maps.

# Changing `variant` makes each load new to the compiler's cache.
FIREWALL = """
volatile const __u32 variant = 0xfeedc0de;
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1 << 20);
  __uint(pinning, LIBBPF_PIN_BY_NAME);
  __type(key, __u32);
  __type(value, __u32);
} ledger SEC(".maps");

// Takes the ledger's locks as well, so that either side may die holding one.
SEC("xdp") int firewall(struct xdp_md* ctx) {
  __u32 scratch = ~(bpf_get_prandom_u32() % 64), value = variant;
  bpf_map_update_elem(&ledger, &scratch, &value, BPF_ANY);
  bpf_map_delete_elem(&ledger, &scratch);
  return XDP_DROP;
}
"""

# Prints each key once its update is acknowledged.
WRITER = f"""
import ctypes, errno, itertools, os, sys, time
libbpf = ctypes.CDLL("libbpf.so.1")
def settled(call):
    while (result := call()) == -errno.EINTR: pass
    assert result >= 0, os.strerror(-result)
    return result
ledger = settled(lambda: libbpf.bpf_obj_get(b"{PINS}/ledger"))
for key in itertools.count(int(sys.argv[1])):
    word = ctypes.byref(ctypes.c_uint(key))
    settled(lambda: libbpf.bpf_map_update_elem(ledger, word, word, 0))
    os.write(1, b"%d\\n" % key)
    time.sleep(0.002)
"""


class Soak:
    def __init__(self, broker, veth, program, scratch):
        self.broker, self.veth, self.program, self.scratch = broker, veth, program, scratch
        self.acknowledged = scratch / "acknowledged"
        self.random = random.Random(SEED)
        self.recoveries = collections.defaultdict(list)
        self.compilers = set()
        self.generation = 0
        self.ending = threading.Event()
        assert self.start_loader().wait(patiently(60)) == 0
        self.loader = self.start_loader()
        self.writer = self.start_writer()

    def start_loader(self):
        self.generation += 1
        path = self.scratch / f"{self.generation}.o"
        marker, variant = struct.pack("I", 0xFEEDC0DE), struct.pack("I", self.generation)
        path.write_bytes(self.program.read_bytes().replace(marker, variant))
        command = f"ip -force link set dev v0 xdp obj {path} sec xdp"
        return self.broker.start(command, stderr=subprocess.DEVNULL)

    def start_writer(self):
        self.generation += 1
        with self.acknowledged.open("a") as output:
            command = [sys.executable, "-Sc", WRITER, self.generation << 16]
            return self.broker.start(command, stdout=output)

    def flood(self):
        with self.veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            while not self.ending.wait(0.001):
                for _ in range(4):
                    with contextlib.suppress(OSError):
                        sender.sendto(b"leak", (self.veth.address, 9))

    def drops(self):
        [port] = self.broker.status()["ports"]
        return port["counters"]["verdicts"]["drop"]

    def keep_loading(self):
        if self.loader.poll() is not None:
            self.loader = self.start_loader()

    def kill_job_or_compiler(self, broker_pid):
        """In the middle of a job. False if there is none just now."""
        self.keep_loading()
        compilers = descendants_of(broker_pid)
        with contextlib.suppress(ProcessLookupError):
            if len(compilers) > 1:
                os.kill(self.random.choice(compilers), signal.SIGKILL)
                return True
        return False

    def kill(self, victim, pids):
        if victim == "compiler":
            wait_until(lambda: self.kill_job_or_compiler(pids["broker"]), "a job", timeout=60)
        elif victim == "loader":
            self.keep_loading()
            self.loader.kill()
        elif victim == "writer":
            assert self.writer.poll() is None
            self.writer.kill()
            self.writer.wait(patiently(10))
            self.writer = self.start_writer()
        else:
            os.kill(pids[victim], signal.SIGKILL)

    def kill_one(self, victim):
        pids = self.broker.status()["pids"]
        self.keep_loading()
        time.sleep(self.random.uniform(0, 0.08))
        self.compilers.update(descendants_of(pids["broker"]))
        self.kill(victim, pids)
        killed = time.monotonic()
        if victim in pids:
            wait_until(lambda: self.broker.status()["pids"][victim] not in (pids[victim], None))
        self.await_progress(victim)
        self.recoveries[victim].append(time.monotonic() - killed)

    def await_progress(self, victim):
        drops, written = self.drops(), self.acknowledged.stat().st_size
        wait_until(lambda: self.drops() > drops, f"frames after killing the {victim}")
        wait_until(
            lambda: self.acknowledged.stat().st_size > written, f"updates after the {victim}"
        )


def test_random_kills_lose_no_update_pass_no_frame_and_hang_nothing(
    broker, veth, compile_bpf, tmp_path
):
    veth.peer.run(f"ip neighbour replace {veth.address} lladdr 02:00:00:00:00:01 dev v1")
    stack = veth.host.socket(socket.AF_INET, socket.SOCK_DGRAM)
    stack.bind((veth.address, 9))
    soak = Soak(broker, veth, compile_bpf(FIREWALL), tmp_path)
    flood = threading.Thread(target=soak.flood)
    flood.start()
    try:
        for victim in random.Random(SEED).sample((VICTIMS * KILLS)[:KILLS], KILLS):
            soak.kill_one(victim)
    finally:
        soak.ending.set()
        flood.join()
    soak.loader.wait(patiently(30))
    assert soak.writer.poll() is None
    soak.writer.kill()

    ledger = broker.run(f"bpftool -j map dump pinned {PINS}/ledger", timeout=300).stdout
    stored = {
        entry["formatted"]["key"]: entry["formatted"]["value"] for entry in json.loads(ledger)
    }
    keys = [int(key) for key in soak.acknowledged.read_text().split()]
    assert [key for key in keys if stored.get(key) != key] == []
    assert select.select([stack], [], [], 0)[0] == [], "a frame passed the drop program"
    wait_until(lambda: broker.status()["clients"] == [], "every client to end")
    assert len(broker.status()["programs"]) == 1
    deaths = re.findall(r"the \w+ (.*); restarting it", broker.log())
    assert set(deaths) <= {"was killed by SIGKILL"}

    running = set(descendants_of(broker.status()["pids"]["broker"]))
    assert len(running) <= 1
    assert [pid for pid in soak.compilers - running if not has_ended(pid)] == []
    # The flood would have shown.
    broker.run("ip link set dev v0 xdp off")
    with veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"passes", (veth.address, 9))
    assert stack.recv(100) == b"passes"

    print(f"\n{len(keys)} acknowledged updates")
    for name, times in sorted(soak.recoveries.items()):
        spread = f"{statistics.median(times):.2f} s, at most {max(times):.2f} s"
        print(f"{name}: {len(times)} kills; frames and updates seen after a median of {spread}")
