"""Running commands, and waiting for their effects."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()

# A string is split as a shell would split it, but no shell runs.
Command = str | Sequence[object]
Finished = subprocess.CompletedProcess[str]
T = TypeVar("T")


def example(name: str) -> Path:
    return BUILD / "examples" / f"{name}.bpf.o"


def replace_executable(path: Path, code: bytes) -> None:
    path.unlink(missing_ok=True)
    path.write_bytes(code)
    path.chmod(0o755)


def words(command: Command) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else [str(word) for word in command]


def patiently(seconds: float) -> float:
    return seconds * int(os.environ.get("TEST_PATIENCE", "1"))


def execute(
    command: Command, *, check: bool = True, timeout: float = 60, stdin: str = ""
) -> Finished:
    done = subprocess.run(
        words(command),
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=patiently(timeout),
    )
    if check and done.returncode != 0:
        line = shlex.join(words(command))
        raise AssertionError(f"`{line}` exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done


def wait_until(condition: Callable[[], T | None], what: str = "", timeout: float = 10) -> T:
    """Returns the condition's first true value, or fails when the time is up."""
    deadline = time.monotonic() + patiently(timeout)
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what or condition}")
        time.sleep(0.01)
    return value
