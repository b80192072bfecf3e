"""Looking at processes, and suspending them."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from .commands import wait_until


def cpu_seconds(pids: list[int]) -> float:
    tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def state_of(task: Path) -> str:
    """The letter that ps shows. A task that has gone counts as a zombie."""
    try:
        return (task / "stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def has_ended(pid: int) -> bool:
    return state_of(Path(f"/proc/{pid}")) == "Z"


def status_of(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def descendants_of(pid: int) -> list[int]:
    """Those that live, each before its own children."""
    children: list[int] = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                children += map(int, listing.read_text().split())
    living = (child for child in children if not has_ended(child))
    return [each for child in living for each in (child, *descendants_of(child))]


def suspend(pid: int) -> None:
    """Its threads run on until one of them has taken the signal, so this waits for them all."""
    os.kill(pid, signal.SIGSTOP)
    tasks = Path(f"/proc/{pid}/task")
    wait_until(lambda: all(state_of(task) in "TZ" for task in tasks.iterdir()), "it to stop")


def thread_names(pid: int) -> dict[str, int]:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return {(task / "comm").read_text().strip(): int(task.name) for task in tasks}


@contextlib.contextmanager
def paused(pid: int) -> Iterator[None]:
    suspend(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
