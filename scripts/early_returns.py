"""Finds each TRY that follows another element of a braced list or of a lambda's captures.

When that TRY returns, clang before 19 does not destroy the earlier elements: their fds leak.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

TOKEN = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\bTRY\(|[][(){},;]""")
# What stands before the brace of a block. clang-format puts no space between a type and its list.
BLOCK = re.compile(r"(?<!\breturn)[^\s=,({]\s+$")


def lines_at_fault(source: str) -> Iterator[int]:
    # For each open bracket: which it is, and whether it has had a comma.
    brackets: list[tuple[str, bool]] = []
    for token in TOKEN.finditer(source):
        text = token[0]
        if text == "TRY(" and follows_element(brackets):
            yield source.count("\n", 0, token.start()) + 1
        if text in ("TRY(", "(", "[", "{"):
            is_block = text == "{" and BLOCK.search(
                source, max(0, token.start() - 200), token.start()
            )
            brackets.append(("block" if is_block else text, False))
        elif text in (")", "]", "}") and brackets:
            brackets.pop()
        elif text == "," and brackets:
            brackets[-1] = (brackets[-1][0], True)


def follows_element(brackets: list[tuple[str, bool]]) -> bool:
    for bracket, has_comma in reversed(brackets):
        if bracket == "block":
            return False
        if bracket in ("{", "[") and has_comma:
            return True
    return False


def main() -> int:
    faults = [
        f"{name}:{line}: a TRY after another element; give its value a name first\n"
        for name in sys.argv[1:]
        for line in lines_at_fault(Path(name).read_text())
    ]
    print("".join(faults), end="")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
