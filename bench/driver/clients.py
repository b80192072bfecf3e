"""Starting bench-client on the kernel or under a broker of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

BUILD = Path(os.environ["BUILD_DIR"])
CLIENT = str(BUILD / "bench" / "bench-client")
UNDER_BROKER = [str(BUILD / "xdp-broker"), "run", "--private", "--"]


def _figures(command: list[str]) -> Any:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, input="\n\n")
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed")
    return json.loads(done.stdout.splitlines()[-1])


def on_kernel(*arguments: str) -> Any:
    return _figures([CLIENT, *arguments])


def under_broker(*arguments: str, without: str = "") -> Any:
    levers = ["env", f"XDP_BROKER_JIT_DISABLE={without}"] if without else []
    return _figures([*levers, *UNDER_BROKER, CLIENT, *arguments])


def _family(process: Path) -> list[Path]:
    children = [pid for file in process.glob("task/*/children") for pid in file.read_text().split()]
    return [process, *(each for pid in children for each in _family(Path("/proc", pid)))]


def _memory_of_broker(pid: int) -> int:
    """The anonymous memory of all its processes, and every shared-memory file that they hold."""
    anonymous = 0
    shared: dict[int, int] = {}
    for process in _family(Path(f"/proc/{pid}")):
        if (process / "comm").read_text().strip() == "bench-client":
            continue
        anonymous += int((process / "status").read_text().split("RssAnon:")[1].split()[0]) * 1024
        for fd in process.glob("fd/*"):
            if os.readlink(fd).startswith("/memfd:"):
                shared[fd.stat().st_ino] = fd.stat().st_blocks * 512
    return anonymous + sum(shared.values())


def large_map_in_broker() -> int:
    """By how many bytes the broker grows."""
    command = [*UNDER_BROKER, CLIENT, "memory"]
    sizes = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdin and client.stdout
        while client.stdout.readline() == b"paused\n":
            sizes.append(_memory_of_broker(client.pid))
            client.stdin.write(b"\n")
            client.stdin.flush()
    if client.returncode != 0:
        sys.exit(f"{' '.join(command)} failed")
    return sizes[1] - sizes[0]


def large_map_in_kernel() -> int:
    return int(on_kernel("memory")["fdinfo"].split("memlock:")[1].split()[0])
