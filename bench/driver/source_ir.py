"""Bytecode against source IR, each with and without the helpers inlined."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clients import BUILD, CLIENT
from packet_path import TOO_LARGE_FOR_LEVERS, Row, require_agreement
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
def _serving(arguments: list[str], without: str, log: Path) -> Iterator[None]:
    environment = {**os.environ, "XDP_BROKER_JIT_DISABLE": without}
    with log.open("w") as file:
        broker = subprocess.Popen([COMMAND, "serve", *arguments], env=environment, stderr=file)
    try:
        while subprocess.run([COMMAND, "status"], capture_output=True).returncode != 0:
            if broker.poll() is not None:
                sys.exit(f"the broker exited:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        broker.terminate()
        broker.wait()


def _time(client: Path, row: Row, method: str) -> float:
    command = [COMMAND, "run", "--", str(client), "bpf", row.name, method]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    figures: Any = json.loads(output.splitlines()[-1])
    require_agreement(row.name, row.outputs, figures, "of the signed object")
    return float(figures["wall_ns"])


def source_table(rows: list[Row], method: str) -> str:
    rows = [row for row in rows if row.name not in TOO_LARGE_FOR_LEVERS]
    columns = []
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        client, log = _build_signed(scratch), scratch / "log"
        for trust in ([], ["--trust", str(scratch / "key.pub")]):
            for without in ("inline-helpers", ""):
                with _serving(trust, without, log):
                    columns.append([_time(client, row, method) for row in rows])
                if trust and FALLBACK in log.read_text():
                    sys.exit(f"a workload's source IR was not used:\n{log.read_text()}")
    return markdown_table(
        ["Workload", "Bytecode, ns", "inlined", "Source IR, ns", "inlined", "Gain, inlined"],
        [
            [row.title, *(f"{each:.1f}" for each in times), f"{times[1] / times[3]:.2f}"]
            for row, times in zip(rows, zip(*columns, strict=True), strict=True)
        ],
    )
