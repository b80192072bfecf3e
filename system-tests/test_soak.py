"""Seeded faults under traffic, loads and map updates.

SOAK_FAULTS and SOAK_SEED choose a longer or another run, and SOAK_WITHOUT leaves out one kind of
fault. `pytest -s` prints the recovery times.
"""

import collections
import contextlib
import json
import os
import random
import re
import resource
import select
import signal
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from harness import patiently, wait_until
from harness.processes import descendants_of, has_ended

FAULTS = int(os.environ.get("SOAK_FAULTS", "24"))
SEED = int(os.environ.get("SOAK_SEED", "1"))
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

# Prints each key once its update is acknowledged, and each name once it is pinned.
WRITER = f"""
import ctypes, itertools, os, sys, time
libbpf = ctypes.CDLL("libbpf.so.1")
while (ledger := libbpf.bpf_obj_get(b"{PINS}/ledger")) < 0: time.sleep(0.01)
for key in itertools.count(int(sys.argv[1])):
    word = ctypes.byref(ctypes.c_uint(key))
    if libbpf.bpf_map_update_elem(ledger, word, word, 0) == 0: os.write(1, b"%d\\n" % key)
    if key % 64 == 0 and libbpf.bpf_obj_pin(ledger, b"/sys/fs/bpf/pin%d" % key) == 0:
        os.write(1, b"pin%d\\n" % key)
    time.sleep(0.004)
"""


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def set_soft_limit(pid, kind, value=None):
    """Without a value, lifts it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        _, hard = resource.prlimit(pid, kind)
        resource.prlimit(pid, kind, (hard if value is None else value, hard))


def kinds_of_fds(pid):
    kinds = collections.Counter()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            # The kernel writes bpf_link for a new link, and bpf-link for one opened by its id.
            name = os.readlink(fd)
            kinds["file" if name[0] == "/" else re.sub(r"[\d_-]", "", name)] += 1
    return kinds


def start_of(pid):
    """Tells a process from a later one with its pid, which a long run meets."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return None


class Soak:
    def __init__(self, broker, veth, program, scratch):
        self.broker, self.veth, self.program, self.scratch = broker, veth, program, scratch
        self.acknowledged = scratch / "acknowledged"
        self.random = random.Random(SEED)
        self.recoveries = collections.defaultdict(list)
        self.seen = {}
        self.generation = 0
        self.ending = threading.Event()
        self.load_and_wait()
        self.baseline = self.footprint()
        self.loader = self.start_loader()
        self.writer = self.start_writer()

    def start_loader(self):
        self.generation += 1
        path = self.scratch / f"{self.generation}.o"
        marker, variant = struct.pack("I", 0xFEEDC0DE), struct.pack("I", self.generation)
        path.write_bytes(self.program.read_bytes().replace(marker, variant))
        command = f"ip -force link set dev v0 xdp obj {path} sec xdp"
        return self.broker.start(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def load_and_wait(self):
        assert self.start_loader().wait(patiently(60)) == 0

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

    def footprint(self):
        """What a leak would add to."""
        wait_until(lambda: self.broker.status()["clients"] == [], "every client to end")
        status = self.broker.status()
        state = Path(f"/proc/{self.broker.home.pid}/root{self.broker.directory}/state")
        return {
            "objects": [len(status["programs"]), len(status["maps"])],
            "files": [len(os.listdir(state / name)) for name in ("memory", "kernel")],
            "stored fds": len(self.broker.manager.stored),
            "fds": {name: kinds_of_fds(pid) for name, pid in status["pids"].items()},
        }

    def some_of_ours(self):
        supervisor = self.broker.process.pid
        family = [supervisor, *descendants_of(supervisor)]
        self.seen.update((pid, start_of(pid)) for pid in family)
        return self.random.sample(family, min(len(family), self.random.choice([1, 1, 2, 3, 9])))

    def pause(self):
        time.sleep(self.random.uniform(0, 0.15))

    def kill_some(self):
        for pid in self.some_of_ours():
            send(pid, signal.SIGKILL)

    def kill_all_and_lose_the_fd_store(self):
        # A loader that finds no socket would start a broker of its own.
        self.loader.kill()
        self.loader.wait()
        self.broker.kill_all()
        self.broker.manager.flush()
        self.writer.kill()
        self.writer.wait()

    def pause_some(self):
        victims = self.some_of_ours()
        for pid in victims:
            send(pid, signal.SIGSTOP)
        self.pause()
        for pid in victims:
            send(pid, signal.SIGCONT)

    def stop_some(self):
        victims = self.some_of_ours()
        pids = self.broker.status()["pids"]
        for pid in victims:
            send(pid, signal.SIGSTOP)
        self.pause()
        if pids["supervisor"] in victims:
            send(pids["supervisor"], signal.SIGKILL)  # As systemd's watchdog does.
        for pid in victims:
            # A stopped compiler is noticed only when it is needed.
            if pid in pids.values():
                wait_until(lambda pid=pid: has_ended(pid) or self.runs(pid), "its replacement")
            send(pid, signal.SIGCONT)

    @staticmethod
    def runs(pid):
        with contextlib.suppress(OSError):
            return "\nState:\tT" not in Path(f"/proc/{pid}/status").read_text()

    def restart(self):
        self.broker.cli("restart")

    def kill_in_restart(self):
        command = self.broker.home.start(self.broker.command("restart"), stderr=subprocess.DEVNULL)
        self.pause()
        self.kill_some()
        wait_until(lambda: self.revive() and command.poll() is not None, "`restart` to end", 60)

    def kill_a_client(self):
        self.random.choice([self.loader, self.writer]).kill()

    def with_shortage(self):
        """Often, something dies or restarts meanwhile."""
        self.pause()
        self.random.choice([self.pause, self.kill_some, self.try_restart])()
        self.pause()

    def try_restart(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.broker.cli("restart", check=False, timeout=2)

    def fill_the_disk(self):
        filler = self.broker.directory / "filler"
        assert "No space" in self.broker.home.run(f"cp /dev/zero {filler}", check=False).stderr
        self.with_shortage()
        self.revive()
        self.broker.home.run(f"rm {filler}")

    def use_up(self, kind, usage_of):
        for pid in self.some_of_ours():
            with contextlib.suppress(OSError):
                set_soft_limit(pid, kind, usage_of(pid))
        self.with_shortage()
        supervisor = self.broker.process.pid
        for pid in supervisor, *descendants_of(supervisor):
            set_soft_limit(pid, kind)

    def use_up_fds(self):
        spare = self.random.randrange(4)
        self.use_up(resource.RLIMIT_NOFILE, lambda pid: len(os.listdir(f"/proc/{pid}/fd")) + spare)

    def use_up_threads(self):
        """No limit on their number holds for root, but each needs a stack."""

        def size_of(pid):
            return int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * 4096 + (1 << 19)

        self.use_up(resource.RLIMIT_AS, size_of)

    def revive(self):
        """As systemd does."""
        if self.broker.process.poll() is not None:
            self.broker.launch()
        return True

    def healthy_status(self):
        self.revive()
        with contextlib.suppress(subprocess.TimeoutExpired):
            answer = self.broker.cli("status --json", check=False, timeout=0.5)
            status = json.loads(answer.stdout) if answer.returncode == 0 else {}
            return status if status.get("healthy") and status["ports"] else None

    def await_progress(self, fault):
        def drops():
            [port] = wait_until(self.healthy_status, f"health after {fault}", 30)["ports"]
            return port["counters"]["verdicts"]["drop"]

        def has_written():
            drops()
            if self.writer.poll() is not None:
                self.writer = self.start_writer()
            return self.acknowledged.stat().st_size > written

        counts = [drops()]
        written = self.acknowledged.stat().st_size
        wait_until(
            lambda: counts.append(drops()) or counts[-1] > counts[-2], f"frames after {fault}"
        )
        wait_until(has_written, f"updates after {fault}", 30)

    def suffer(self, fault):
        if self.loader.poll() is not None:
            self.loader = self.start_loader()
        self.pause()
        began = time.monotonic()
        getattr(self, fault)()
        self.await_progress(fault)
        self.recoveries[fault].append(time.monotonic() - began)


KINDS = [
    *["kill_some"] * 3,
    "kill_all_and_lose_the_fd_store",
    "pause_some",
    "stop_some",
    "restart",
    "kill_in_restart",
    "kill_a_client",
    "fill_the_disk",
    "use_up_fds",
    "use_up_threads",
]
KINDS = [kind for kind in KINDS if kind != os.environ.get("SOAK_WITHOUT")]


def test_faults_lose_no_update_pass_no_frame_and_leak_nothing(
    unstarted_broker, veth, compile_bpf, tmp_path
):
    broker = unstarted_broker
    broker.directory.mkdir()
    veth.host.run(f"mount -t tmpfs -o size=1m tmpfs {broker.directory}")
    broker.use_service_manager()
    broker.serve()
    veth.peer.run(f"ip neighbour replace {veth.address} lladdr 02:00:00:00:00:01 dev v1")
    stack = veth.host.socket(socket.AF_INET, socket.SOCK_DGRAM)
    stack.bind((veth.address, 9))
    soak = Soak(broker, veth, compile_bpf(FIREWALL), tmp_path)
    flood = threading.Thread(target=soak.flood)
    flood.start()
    try:
        for fault in random.Random(SEED).sample((KINDS * FAULTS)[:FAULTS], FAULTS):
            soak.suffer(fault)
            assert select.select([stack], [], [], 0)[0] == [], f"a frame passed in {fault}"
    finally:
        soak.ending.set()
        flood.join()
    soak.loader.wait(patiently(30))
    soak.writer.kill()

    ledger = broker.run(f"bpftool -j map dump pinned {PINS}/ledger", timeout=300).stdout
    entries = (entry["formatted"] for entry in json.loads(ledger))
    stored = {str(entry["key"]) for entry in entries if entry["key"] == entry["value"]}
    stored.update(broker.run("ls /sys/fs/bpf").stdout.split())
    acknowledged = soak.acknowledged.read_text().split()
    assert [change for change in acknowledged if change not in stored] == []

    soak.load_and_wait()
    with contextlib.suppress(AssertionError):
        wait_until(lambda: soak.footprint() == soak.baseline)
    assert soak.footprint() == soak.baseline
    running = {broker.process.pid, *descendants_of(broker.process.pid)}
    assert len(running) == 4
    same = {pid for pid, start in soak.seen.items() if start and start_of(pid) == start}
    assert [pid for pid in same - running if not has_ended(pid)] == []
    assert re.findall(r"SIG(?:SEGV|BUS|ILL)", broker.log()) == []
    # The flood would have shown.
    broker.run("ip link set dev v0 xdp off")
    with veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"passes", (veth.address, 9))
    assert stack.recv(100) == b"passes"

    print(f"\n{len(acknowledged)} acknowledged updates and pins")
    for name, times in sorted(soak.recoveries.items()):
        spread = f"{statistics.median(times):.2f} s, at most {max(times):.2f} s"
        print(f"{name}: {len(times)} times; frames and updates seen after a median of {spread}")
