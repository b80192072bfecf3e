"""Runs clang-tidy over the build's sources: scripts/tidy.py BUILD-DIR [FOLDER...].

Most of clang-tidy's time goes to headers, so the files of a folder are checked as one unit.
"""

import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-14")

# The units that share a folder and an executable's flags.
Units = dict[tuple[Path, tuple[str, ...]], list[Path]]


def flags_of(command: str) -> tuple[str, ...]:
    """What affects parsing. The search path for a target's generated files does not."""
    kept = ("-D", "-I", "-isystem", "-std", "-m", "-pthread", "-fno-")
    words = shlex.split(command)
    return tuple(word for word in words if word.startswith(kept) and not word.endswith(".p"))


def find_units(build: Path) -> Units:
    units: Units = defaultdict(list)
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = (build / entry["file"]).resolve()
        for file in included_by(source) if source.is_relative_to(build) else [source]:
            if file.suffix == ".cpp" and file not in seen and file.name != "catch_main.cpp":
                seen.add(file)
                units[file.parent, flags_of(entry["command"])].append(file)
    return units


def included_by(generated: Path) -> list[Path]:
    """The sources of one of Meson's unity files."""
    if "-unity" not in generated.name:
        return []
    return [
        Path(line[len("#include<") : -1]).resolve() for line in generated.read_text().splitlines()
    ]


def tidy(build: Path, number: int, flags: tuple[str, ...], files: list[Path]) -> str:
    unit = build / "tidy" / f"{number}.cpp"
    unit.write_text("".join(f'#include "{file}"  // NOLINT\n' for file in files))
    ours = f"--header-filter=^(\\.\\./|{ROOT}/)"
    done = subprocess.run(
        [CLANG_TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", ours, unit, "--", *flags],
        cwd=build,
        capture_output=True,
        text=True,
    )
    return "" if done.returncode == 0 else done.stdout or done.stderr


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    wanted = [Path(folder).resolve() for folder in sys.argv[2:]] or [ROOT]
    (build / "tidy").mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [
            pool.submit(tidy, build, number, flags, files)
            for number, ((folder, flags), files) in enumerate(find_units(build).items())
            if any(folder.is_relative_to(each) for each in wanted)
        ]
    findings = "".join(job.result() for job in jobs)
    print(findings, end="")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
