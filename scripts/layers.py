"""Checks each #include against the two tables of folders in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = "docs/architecture.md"


def table_rows(folder_pattern: str) -> list[tuple[str, str]]:
    """The folder in the first cell of each row, and the last cell."""
    pattern = rf"^\| `({folder_pattern})/` \|(?:.*\|)? ([^|]*) \|$"
    return re.findall(pattern, (ROOT / PAGE).read_text(), re.MULTILINE)


def includes_under(folder: str, pattern: str) -> Iterator[tuple[Path, Path]]:
    """Each file but the tests, with each of our headers that it includes."""
    for path in sorted((ROOT / folder).rglob(pattern)):
        file = path.relative_to(ROOT)
        if "tests" not in file.parts:
            for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
                yield file, Path(header)


def check_components() -> Iterator[str]:
    for component, may_use in table_rows(r"\w+"):
        allowed = {component, *may_use.split(", ")}
        for file, header in includes_under(component, "*.[ch]pp"):
            if header.parts[0] not in allowed:
                yield f"{file} includes {header}, but {component}/ may use {may_use}"


def check_broker_headers() -> Iterator[str]:
    order = [ROOT / folder for folder, _ in table_rows(r"broker/\w+")]
    for folder in sorted((ROOT / "broker").glob("*/")):
        if folder not in order:
            yield f"broker/{folder.name}/ has no row"
    for rank, folder in enumerate(order):
        for file, header in includes_under(str(folder.relative_to(ROOT)), "*.hpp"):
            if (ROOT / header).parent in order[rank + 1 :]:
                yield f"{file} includes {header}, whose folder is listed after its own"


def main() -> int:
    findings = [*check_components(), *check_broker_headers()]
    for finding in findings:
        print(f"{finding}; see {PAGE}")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
