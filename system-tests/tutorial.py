"""tutorial.py PAGE [FIRST-STEP]: runs a page's `sh` blocks in one shell, as they are printed.

A `text` block holds lines that the block before it must print, in order. `...` stands for any text.
"""

import re
import subprocess
import sys
from pathlib import Path

STEP_END = "==== end of step"


def run(page: Path, first_step: int = 0) -> None:
    pattern = r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?"
    steps = re.findall(pattern, page.read_text(), re.DOTALL)[first_step:]
    script = "".join(f"{commands}echo {STEP_END}\n" for commands, _ in steps)
    done = subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, text=True, timeout=900)
    print(done.stdout)
    done.check_returncode()
    for (commands, expected), output in zip(steps, done.stdout.split(STEP_END)[:-1], strict=True):
        printed = (" ".join(line.split()) for line in output.splitlines())
        for line in expected.splitlines():
            wanted = ".*".join(re.escape(part.strip()) for part in line.split("..."))
            if not any(re.fullmatch(wanted, each) for each in printed):
                sys.exit(f"{page}: these commands did not print '{line}':\n{commands}")


if __name__ == "__main__":
    run(Path(sys.argv[1]), *map(int, sys.argv[2:]))
