"""Which of Linux's tests there are, and how to read their output."""

import enum
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path


class Status(enum.StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"
    # test_verifier says OK for a program that loads and cannot be run.
    LOADED_ONLY = "loaded only"
    WRONG_VALUE = "wrong return value"
    NO_RESULT = "no result"


Results = Iterator[tuple[str, Status]]
Parser = Callable[[str, bool], Results]


@dataclass(frozen=True)
class Test:
    """One process. `parse` turns its output and success into results, named relative to it."""

    name: str
    suite: str
    command: list[str]
    parse: Parser
    timeout: int = 300

    @property
    def runs_programs(self) -> bool:
        return self.command[-1] == "./test_verifier" or self.command[0] == "./test_progs"

    def results(self, output: str, succeeded: bool) -> dict[str, Status]:
        found: dict[str, Status] = {}
        for subtest, status in self.parse(output, succeeded):
            name = stem = f"{self.name}/{subtest.strip()}" if subtest else self.name
            repeats = 1
            while name in found:
                repeats += 1
                name = f"{stem} ({repeats})"
            found[name] = status
        return found


# Over a hundred million bpf() calls between them, so they run only when named.
HUGE = {"test_maps/map_parallel", "test_maps/map_stress"}
# Millions of calls each, and left out by --quick.
SLOW = {"test_lpm_map", "test_maps/map_large"}


def by_exit_status(output: str, succeeded: bool) -> Results:
    yield "", Status.PASS if succeeded else Status.FAIL


def parse_lru(output: str, succeeded: bool) -> Results:
    for name, rest in re.findall(r"^(test_lru_\w+ \(.*?\)): (.*)", output, re.MULTILINE):
        yield name, Status.PASS if rest == "Pass" else Status.FAIL


def parse_verifier(output: str, succeeded: bool) -> Results:
    end_of_name = re.compile(r" (?=OK$|OK \(|FAIL|SKIP|Did not run|Failed to)|$", re.MULTILINE)
    for block in re.split(r"#\d+/(?=[pu] )", output.partition("\nSummary: ")[0])[1:]:
        name, *rest = end_of_name.split(block, maxsplit=1)
        verdict = "".join(rest)
        if "FAIL retval" in verdict:
            yield name, Status.WRONG_VALUE
        elif verdict.startswith("SKIP"):
            yield name, Status.SKIP
        elif "FAIL" in verdict or "OK" not in verdict:
            yield name, Status.FAIL
        else:
            yield name, Status.LOADED_ONLY if "Did not run" in verdict else Status.PASS


def parse_progs(output: str, succeeded: bool) -> Results:
    statuses = {"OK": Status.PASS, "FAIL": Status.FAIL, "SKIP": Status.SKIP}
    subtests: list[tuple[str, Status]] = []
    wrong_value = False
    for line in output.splitlines():
        # When the run itself fails, the test goes on to compare a value that nothing has set.
        wrong_value |= "Unexpected retval" in line and "bpf_prog_test_run error" not in line
        match = re.match(r"#\d+(/\d+)? +\w+/?(.*):(OK|FAIL|SKIP)\b", line)
        if not match:
            continue
        status = statuses[match[3]]
        if match[1]:
            subtests.append((match[2], Status.WRONG_VALUE if wrong_value else status))
            wrong_value = False
            continue
        # A failure outside all subtests counts against each of them.
        if status == Status.FAIL and all(s in (Status.PASS, Status.SKIP) for _, s in subtests):
            subtests = [(name, status) for name, _ in subtests]
        yield from subtests or [("", status)]
        return


def _listed(directory: Path, *command: str) -> list[str]:
    return subprocess.check_output(command, cwd=directory, text=True).split()


def all_tests(directory: Path) -> Iterable[Test]:
    yield Test("test_lru_map", "test_lru_map", ["./test_lru_map"], parse_lru)
    yield Test("test_lpm_map", "test_lpm_map", ["./test_lpm_map"], by_exit_status, 900)
    for function in _listed(directory, "./test_maps"):
        name = f"test_maps/{function}"
        timeout = 7200 if name in HUGE else 600
        yield Test(name, "test_maps", ["./test_maps", function], by_exit_status, timeout)
    # Unbuffered, so that a timeout loses no results.
    yield Test(
        "test_verifier", "test_verifier", ["stdbuf", "-o0", "./test_verifier"], parse_verifier
    )
    for name in _listed(directory, "./test_progs", "--list"):
        suite = "test_progs verifier_*" if name.startswith("verifier_") else "test_progs, the rest"
        yield Test(name, suite, ["./test_progs", "--allow", name], parse_progs, 120)
