"""Checks that sources and headers follow the layers of docs/architecture.md: layers.py [ROOT]."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PAGE = "docs/architecture.md"

# What only one place in the broker may do: a pattern, that place, and what to do elsewhere.
CONFINED = [
    (r"std::(recursive_|timed_)?mutex\b", "broker/common/locks.hpp", "use a Mutex with a Rank"),
    (r"([=!]=|case)\s+BPF_MAP_TYPE_", "broker/map_types/", "ask the MapType"),
]


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.page = (root / PAGE).read_text()

    def rows(self, folder_pattern: str) -> list[tuple[str, str]]:
        """The folder in the first cell of each row of a table, and the last cell."""
        pattern = rf"^\| `({folder_pattern})/` \|(?:.*\|)? ([^|]*) \|$"
        return re.findall(pattern, self.page, re.MULTILINE)

    def files(self, folder: str) -> Iterator[tuple[Path, str]]:
        """Each source and header but the tests', with its text."""
        for path in sorted((self.root / folder).rglob("*.[ch]pp")):
            file = path.relative_to(self.root)
            if "tests" not in file.parts:
                yield file, path.read_text()

    def includes(self, file: Path, text: str) -> Iterator[Path]:
        """Our own headers that it includes, however it spells them."""
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
            for path in (self.root / file.parent / name, self.root / name):
                if path.is_file() and path.resolve().is_relative_to(self.root):
                    yield path.resolve().relative_to(self.root)
                    break


def check_components(tree: Tree) -> Iterator[str]:
    earlier = {"nothing"}
    for component, may_use in tree.rows(r"\w+"):
        used = set(may_use.split(", "))
        if not used <= earlier:
            yield f"{component}/ may use {may_use}, which are not all listed before it"
        earlier.add(component)
        for file, text in tree.files(component):
            for header in tree.includes(file, text):
                if header.parts[0] not in {component, *used}:
                    yield f"{file} includes {header}, but {component}/ may use {may_use}"


def check_broker(tree: Tree) -> Iterator[str]:
    # The folder itself is the top, where the parts are wired.
    layers = [Path(folder) for folder, _ in tree.rows(r"broker/\w+")] + [Path("broker")]
    files = dict(tree.files("broker"))
    homes = {
        name: file
        for file, text in files.items()
        if file.suffix == ".hpp"
        for name in re.findall(r"^(?:class|struct) (\w+)[^;\n]*\{", text, re.MULTILINE)
    }
    for file, text in files.items():
        if file.parent not in layers:
            yield f"{file.parent}/ has no row"
            continue
        declared = re.findall(r"^\s*(?:friend )?(?:class|struct) (\w+);", text, re.MULTILINE)
        used = [*tree.includes(file, text), *(homes[name] for name in declared if name in homes)]
        for header in used:
            if header.parent in layers[layers.index(file.parent) + 1 :]:
                yield f"{file} uses {header}, which is in a higher layer"
        for pattern, place, advice in CONFINED:
            if not str(file).startswith(place) and (found := re.search(pattern, text)):
                yield f"{file} has '{found[0]}': {advice}"


def main() -> int:
    tree = Tree(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent.parent).resolve())
    findings = [*check_components(tree), *check_broker(tree)]
    for finding in findings:
        print(f"{finding}; see {PAGE}")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
