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

Command = list[str]


def on_kernel(*arguments: str) -> Command:
    return [CLIENT, *arguments]


def under_broker(*arguments: str, without: str = "") -> Command:
    return ["env", f"XDP_BROKER_JIT_DISABLE={without}", *UNDER_BROKER, CLIENT, *arguments]


class Client:
    """It prints a line of JSON when it is ready, after each round, and at its end."""

    def __init__(self, command: Command) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.rounds: list[dict[str, float]] = []
        self.result = self._answer()

    def _answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.process.args!r} failed")
        return json.loads(line)

    def ask(self, line: str) -> Any:
        print(line, file=self.process.stdin, flush=True)
        return self._answer()

    def run_round(self) -> None:
        self.rounds.append(self.ask(""))

    def finish(self) -> None:
        rest = self.process.communicate()[0]
        if self.process.returncode != 0:
            sys.exit(f"{self.process.args!r} failed")
        if rest:
            self.result = json.loads(rest)

    def series(self, figure: str) -> list[float]:
        return [each[figure] for each in self.rounds]


def in_turns(commands: list[Command], rounds: int) -> list[Client]:
    """One runs at a time, so whatever slows the machine for a while slows them all alike."""
    clients = [Client(command) for command in commands]
    for _ in range(rounds):
        for client in clients:
            client.run_round()
    for client in clients:
        client.finish()
    return clients


def result_of(command: Command, rounds: int = 0) -> Any:
    return in_turns([command], rounds)[0].result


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
            if any(part in os.readlink(fd) for part in ("/memfd:", "/state/memory/")):
                shared[fd.stat().st_ino] = fd.stat().st_blocks * 512
    return anonymous + sum(shared.values())


def large_map_in_broker() -> int:
    """By how many bytes the broker grows."""
    client = Client(under_broker("memory"))
    before = _memory_of_broker(client.process.pid)
    client.run_round()
    after = _memory_of_broker(client.process.pid)
    client.finish()
    return after - before


def large_map_in_kernel() -> int:
    return int(result_of(on_kernel("memory"), rounds=1)["fdinfo"].split("memlock:")[1].split()[0])
