"""Bytecode against source IR, each with and without the helpers inlined."""

import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from clients import BUILD, CLIENT, Command
from packet_path import TOO_LARGE_FOR_LEVERS, Row, compare, typical
from pages import markdown_table

ROOT = Path(__file__).resolve().parents[2]
COMMAND = str(BUILD / "xdp-broker")
FALLBACK = "is compiled from bytecode"


def _build_signed(scratch: Path) -> Path:
    """Returns a copy of the client, which opens the objects that lie beside it."""
    (scratch / "bench").mkdir()
    subprocess.run([COMMAND, "keygen", scratch / "key"], check=True, stdout=subprocess.DEVNULL)
    flags = f"-target bpf -mcpu=v3 -O2 -w -idirafter /usr/include/{platform.machine()}-linux-gnu"
    for source in (ROOT / "bench/workloads").glob("*.bpf.c"):
        output = scratch / "bench" / source.with_suffix(".o").name
        clang = [*flags.split(), f"-I{ROOT}", "-c", str(source), "-o", str(output)]
        subprocess.run([COMMAND, "cc", "--sign", str(scratch / "key"), *clang], check=True)
    return Path(shutil.copy(CLIENT, scratch / "bench"))


@contextmanager
def _serving(arguments: list[str], without: str, directory: Path) -> Iterator[Command]:
    """Yields what runs a command under this broker."""
    directory.mkdir()
    command = [
        "env",
        f"XDP_BROKER_DIR={directory}/run",
        f"XDP_BROKER_JIT_DISABLE={without}",
        COMMAND,
    ]
    log = directory / "log"
    with log.open("w") as file:
        broker = subprocess.Popen([*command, "serve", *arguments], stderr=file)
    try:
        while subprocess.run([*command, "status"], capture_output=True).returncode != 0:
            if broker.poll() is not None:
                sys.exit(f"the broker exited:\n{log.read_text()}")
            time.sleep(0.05)
        yield [*command, "run", "--"]
    finally:
        subprocess.run([*command, "stop"], check=False, stdout=subprocess.DEVNULL)
        broker.wait()
    if "--trust" in arguments and FALLBACK in log.read_text():
        sys.exit(f"a workload's source IR was not used:\n{log.read_text()}")


def source_table(rows: list[Row], method: str) -> str:
    lines = []
    with tempfile.TemporaryDirectory() as directory, ExitStack() as brokers:
        scratch = Path(directory)
        client = str(_build_signed(scratch))
        forms = {"bytecode": [], "source": ["--trust", str(scratch / "key.pub")]}
        runners = {
            f"{form}-{helpers}": brokers.enter_context(
                _serving(trust, without, scratch / f"{form}-{helpers}")
            )
            for form, trust in forms.items()
            for helpers, without in (("called", "inline-helpers"), ("inlined", ""))
        }
        for row in (row for row in rows if row.name not in TOO_LARGE_FOR_LEVERS):
            sides = {side: [*run, client, "bpf", row.name, method] for side, run in runners.items()}
            clients = compare(row.name, sides, method, row.kernel_outputs)
            times = [typical(each, method) for each in clients.values()]
            lines.append([row.title, *(f"{ns:.1f}" for ns in times), f"{times[1] / times[3]:.2f}"])
    heading = ["Workload", "Bytecode, ns", "inlined", "Source IR, ns", "inlined", "Gain, inlined"]
    return markdown_table(heading, lines)
