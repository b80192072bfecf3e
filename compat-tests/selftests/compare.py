"""Runs Linux's BPF selftests natively and under the broker, and compares them by subtest."""

import argparse
import fnmatch
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from report import (
    Case,
    Runs,
    Verdict,
    read_expected_failures,
    table,
    totals,
    write_docs,
    write_reports,
)
from suites import HUGE, SLOW, Status, Test, all_tests

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
ISOLATED = ROOT / "scripts" / "isolated"
TIMED_OUT = (124, 137)


@dataclass
class Runner:
    tests: Path
    output: Path
    broker: Path
    reasons: dict[str, str]

    def run_side(self, test: Test, side: str, prefix: list[str]) -> dict[str, Status]:
        log = self.output / "logs" / f"{test.name.replace('/', '.')}.{side}.log"
        with (
            log.open("w") as file,
            tempfile.TemporaryDirectory(prefix="xb-", dir="/tmp") as scratch,
        ):
            status = subprocess.call(
                [str(ISOLATED), str(test.timeout), *prefix, *test.command],
                cwd=self.tests,
                env=os.environ | {"XDP_BROKER_DIR": f"{scratch}/broker"},
                stdout=file,
                stderr=file,
            )
            for broker_log in Path(scratch).glob("broker/*log"):
                log.with_suffix(f".{broker_log.name}").write_bytes(broker_log.read_bytes())
        if status in TIMED_OUT:
            print(f"{test.name} ({side}) was stopped after {test.timeout} s", flush=True)
        return test.results(log.read_text(errors="replace"), status == 0)

    def compare(self, test: Test) -> tuple[list[Case], Runs, float]:
        started = time.monotonic()
        native = self.run_side(test, "native", []) or {test.name: Status.NO_RESULT}
        trace = self.output / "logs" / f"{test.name.replace('/', '.')}.trace"
        prefix = ["sh", "-c", 'exec "$@" 2>"$0"', str(trace), str(self.broker), "run", "--private"]
        prefix += ["--exact-procfs", *(["--trace"] if test.runs_programs else [])]
        broker = self.run_side(test, "broker", [*prefix, "--", "sh", "-c", 'exec "$@" 2>&1', "sh"])
        cases = [
            Case(
                name, test.suite, status, broker.get(name, Status.NO_RESULT), self.reasons.get(name)
            )
            for name, status in native.items()
        ]
        return (
            cases,
            Runs.in_trace(test.suite, trace.read_text(errors="replace")),
            time.monotonic() - started,
        )


def choose(tests: list[Test], patterns: list[str], quick: bool) -> list[Test]:
    def matches(test: Test, pattern: str) -> bool:
        if test.name in HUGE:
            return test.name == pattern
        return fnmatch.fnmatch(test.name, pattern) or test.name.startswith(f"{pattern}/")

    for pattern in patterns:
        if not any(matches(test, pattern) for test in tests):
            sys.exit(f"no test is named {pattern}; --list shows the names")
    chosen = [test for test in tests if any(matches(test, each) for each in patterns or ["*"])]
    return [test for test in chosen if not (quick and test.name in SLOW)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/selftests", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a test or a pattern (all)")
    parser.add_argument("--quick", action="store_true", help="leave out the slow tests, as CI does")
    parser.add_argument("--list", action="store_true", help="print the tests' names")
    parser.add_argument("--write-docs", action="store_true", help="update docs/testing.md")
    parser.add_argument("--jobs", type=int, default=2, help="tests at a time (2)")
    parser.add_argument("--output", type=Path, help="for logs and reports (build/selftest-results)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tests", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    available = list(all_tests(options.tests))
    if options.list:
        print("\n".join(test.name for test in available))
        return 0
    tests = choose(available, options.names, options.quick)
    output = (options.output or options.build / "selftest-results").resolve()
    (output / "logs").mkdir(parents=True, exist_ok=True)
    reasons = read_expected_failures(HERE / "expected_failures.txt")
    runner = Runner(options.tests, output, options.build / "xdp-broker", reasons)

    cases: list[Case] = []
    runs: list[Runs] = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for index, (found, ran, seconds) in enumerate(pool.map(runner.compare, tests)):
            cases += found
            runs.append(ran)
            compared = [case for case in found if case.verdict != Verdict.NOT_COMPARED]
            agreed = sum(case.verdict == Verdict.AGREES for case in compared)
            progress = f"[{index + 1}/{len(tests)}] {tests[index].name}"
            print(f"{progress}: {agreed} of {len(compared)} ({seconds:.1f} s)", flush=True)

    write_reports(cases, runs, output)
    if options.write_docs:
        write_docs(cases, runs, ROOT / "docs" / "testing.md")
    for case in cases:
        if case.fails_the_run:
            print(f"{case.verdict} ({case.broker}): {case.name}")
    print(f"\n{table(cases, runs)}\nLogs and reports are in {output}\n{totals(cases)}")
    if all(case.verdict == Verdict.NOT_COMPARED for case in cases):
        sys.exit("nothing passed natively, so nothing was compared")
    return int(any(case.fails_the_run for case in cases))


if __name__ == "__main__":
    sys.exit(main())
