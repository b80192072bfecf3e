"""What each call costs in a broker with some objects, and in one with ten times as many.

Both run at once and take turns. The cost is the CPU time of the broker's own processes.
"""

import argparse
import ctypes
import itertools
import json
import os
import resource
import signal
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from clients import BUILD, UNDER_BROKER, Client
from pages import markdown_table

HASH, ARRAY, XDP, MMAPABLE = 1, 2, 6, 1 << 10
RETURN_PASS = struct.pack("BBhiBBhi", 0xB7, 0, 0, 2, 0x95, 0, 0, 0)
PINS = b"/sys/fs/bpf/"

libbpf = ctypes.CDLL("libbpf.so.1")


def checked(result: int) -> int:
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


def create_map(kind: int = HASH, flags: int = 0) -> int:
    options = struct.pack("Q6I", 32, 0, 0, 0, 0, 0, flags)
    return checked(libbpf.bpf_map_create(kind, b"scale", 4, 4, 16, options))


def load_program() -> int:
    return checked(libbpf.bpf_prog_load(XDP, b"scale", b"GPL", RETURN_PASS, 2, None))


def id_of(fd: int) -> int:
    info = (ctypes.c_uint * 2)()
    checked(libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint(8))))
    return int(info[1])


def populate(objects: int) -> dict[str, Callable[[], object]]:
    """Makes the objects, and returns the calls to measure. Each goes round all that it can."""
    word = ctypes.byref(ctypes.c_uint(0))
    hashes = [create_map() for _ in range(objects * 8 // 10)]
    arrays = [create_map(ARRAY, MMAPABLE) for _ in range(objects // 10)]
    for _ in range(objects // 10):
        load_program()
    for fd in hashes:
        checked(libbpf.bpf_map_update_elem(fd, word, word, 0))
        checked(libbpf.bpf_obj_pin(fd, b"%b%d" % (PINS, fd)))
        # The first open fills the kernel's cache of names, which rounds would do only for a few.
        os.close(checked(libbpf.bpf_obj_get(b"%b%d" % (PINS, fd))))
    fds = itertools.cycle(hashes)
    hash_ids, array_ids = (itertools.cycle(map(id_of, kind)) for kind in (hashes, arrays))
    for _ in hashes:  # A cycle keeps what it has been through.
        next(hash_ids), next(array_ids)

    def pin_and_unlink() -> None:
        checked(libbpf.bpf_obj_pin(next(fds), PINS + b"extra"))
        os.unlink(PINS + b"extra")

    def next_id() -> None:
        checked(libbpf.bpf_map_get_next_id(next(hash_ids) - 1, ctypes.byref(ctypes.c_uint())))

    return {
        "Look up an element": lambda: checked(libbpf.bpf_map_lookup_elem(next(fds), word, word)),
        "Create a map and close it": lambda: os.close(create_map()),
        "Load a program and close it": lambda: os.close(load_program()),
        "Get the next id": next_id,
        "Open a hash map by id": lambda: os.close(libbpf.bpf_map_get_fd_by_id(next(hash_ids))),
        "Open a mmapable array by id": lambda: os.close(
            libbpf.bpf_map_get_fd_by_id(next(array_ids))
        ),
        "Pin and unlink": pin_and_unlink,
        "Open a pin": lambda: os.close(libbpf.bpf_obj_get(b"%b%d" % (PINS, next(fds)))),
    }


def cpu_seconds(pids: list[int]) -> float:
    # The id of a process's CPU clock, as clock_getcpuclockid(3) makes it.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def cost_of_restart(pids: dict[str, int], call: Callable[[], object]) -> float:
    supervisor = pids["supervisor"]
    started = cpu_seconds([supervisor])
    os.kill(pids["broker"], signal.SIGKILL)
    call()
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    [successor] = set(map(int, children)) - {pids["dataplane"]}
    return cpu_seconds([supervisor, successor]) - started


def serve_as_client(objects: int, repeats: int) -> None:
    """Answers the name of a call with its cost, and `kill` with that of a restart."""
    _, most_fds = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_fds, most_fds))
    pids = json.loads(subprocess.check_output([BUILD / "xdp-broker", "status", "--json"]))["pids"]
    calls = populate(objects)
    print(json.dumps(list(calls)), flush=True)
    for name in map(str.strip, sys.stdin):
        if name == "kill":
            print(cost_of_restart(pids, calls["Look up an element"]), flush=True)
            continue
        started = cpu_seconds(list(pids.values()))
        for _ in range(repeats):
            calls[name]()
        calls["Get the next id"]()  # Waits for the work that closing has left.
        print((cpu_seconds(list(pids.values())) - started) / repeats, flush=True)


def start_client(objects: int, repeats: int) -> Client:
    command = [sys.executable, __file__, f"--client={objects}", f"--repeats={repeats}"]
    return Client([*UNDER_BROKER, *command])


def compare(objects: int, repeats: int, rounds: int) -> None:
    few, many = start_client(objects, repeats), start_client(10 * objects, repeats)
    rows = []
    for name in few.result:
        pairs = [(few.ask(name), many.ask(name)) for _ in range(rounds)]
        costs = (f"{statistics.median(side) * 1e6:.0f}" for side in zip(*pairs, strict=True))
        rows.append([name, *costs, f"{statistics.median(b / a for a, b in pairs):.2f}"])
    titles = [f"{count:,} objects, µs" for count in (objects, 10 * objects)]
    print(markdown_table(["Call", *titles, "Ratio"], rows))
    print(f"Restarting the broker: {few.ask('kill'):.2f} s and {many.ask('kill'):.2f} s of CPU")
    for client in few, many:
        client.process.communicate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/scale", description=__doc__)
    parser.add_argument("--objects", type=int, default=1000, help="in the smaller broker")
    parser.add_argument("--repeats", type=int, default=500, help="calls in a round")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--client", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        serve_as_client(options.client, options.repeats)
    else:
        compare(options.objects, options.repeats, options.rounds)
