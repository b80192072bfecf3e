"""Judging the two runs of each subtest, and writing the reports."""

import dataclasses
import enum
import json
import platform
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from suites import Status


class Verdict(enum.StrEnum):
    AGREES = "agrees"
    NOT_COMPARED = "does not pass natively"
    EXPECTED_FAILURE = "expected failure"
    NEW_FAILURE = "new failure"
    UNEXPECTED_PASS = "passes, but is on the list of expected failures"


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    suite: str
    native: Status
    broker: Status
    reason: str | None  # From the list of expected failures.

    @property
    def verdict(self) -> Verdict:
        if self.native not in (Status.PASS, Status.LOADED_ONLY):
            return Verdict.NOT_COMPARED
        if self.broker in (Status.PASS, self.native):
            return Verdict.UNEXPECTED_PASS if self.reason else Verdict.AGREES
        # A wrong result is never acceptable, whatever the list says.
        excused = self.reason and self.broker != Status.WRONG_VALUE
        return Verdict.EXPECTED_FAILURE if excused else Verdict.NEW_FAILURE

    @property
    def fails_the_run(self) -> bool:
        return self.verdict in (Verdict.NEW_FAILURE, Verdict.UNEXPECTED_PASS)


@dataclasses.dataclass(frozen=True)
class Runs:
    """Where one test's programs ran under the broker."""

    suite: str
    by_engine: int  # Test runs.
    by_kernel: int
    on_kernel_hooks: int  # Attachments.

    @staticmethod
    def in_trace(suite: str, trace: str) -> "Runs":
        def count(calls: str, result: str) -> int:
            return len(re.findall(rf"\] BPF_(?:{calls})\b.* = {result}$", trace, re.MULTILINE))

        in_kernel = r"\? \(in the kernel\)"
        attaching = "LINK_CREATE|RAW_TRACEPOINT_OPEN|PROG_ATTACH"
        run = "PROG_TEST_RUN"
        return Runs(suite, count(run, "0"), count(run, in_kernel), count(attaching, in_kernel))


def read_expected_failures(path: Path) -> dict[str, str]:
    reasons: dict[str, str] = {}
    reason = ""
    for line in path.read_text().splitlines():
        if line.startswith("reason: "):
            reason = line.removeprefix("reason: ")
        elif line.strip() and not line.startswith("#"):
            if not reason:
                raise SystemExit(f"{path}: no reason stands before {line}")
            reasons[line.strip()] = reason
    return reasons


def _row(title: str, cases: list[Case], runs: list[Runs]) -> str:
    compared = [case for case in cases if case.verdict != Verdict.NOT_COMPARED]
    passed = sum(case.verdict in (Verdict.AGREES, Verdict.UNEXPECTED_PASS) for case in compared)
    wrong = sum(case.broker == Status.WRONG_VALUE for case in compared)
    share = f"{passed / len(compared):.1%}" if compared else "-"
    places = (
        f"{sum(each.by_engine for each in runs)} | {sum(each.by_kernel for each in runs)} | "
        f"{sum(each.on_kernel_hooks for each in runs)}"
    )
    return (
        f"| {title} | {len(cases)} | {len(compared)} | {passed} | {share} | {wrong} | {places} |\n"
    )


def table(cases: list[Case], runs: list[Runs]) -> str:
    text = (
        "| Suite | Subtests | Pass natively | Of those, under the broker | Share | Wrong values "
        "| Test runs by our engine | By the kernel | Attached in the kernel |\n"
    )
    text += "|---" + "|--:" * 8 + "|\n"
    for suite in dict.fromkeys(case.suite for case in cases):
        own_cases = [case for case in cases if case.suite == suite]
        text += _row(suite, own_cases, [each for each in runs if each.suite == suite])
    return text + _row("All", cases, runs)


def totals(cases: list[Case]) -> str:
    counts = Counter(case.verdict for case in cases)
    failed = sum(case.fails_the_run for case in cases)
    skipped = counts[Verdict.NOT_COMPARED] + counts[Verdict.EXPECTED_FAILURE]
    return f"selftests: {counts[Verdict.AGREES]} passed, {failed} failed, {skipped} skipped"


def _junit(cases: list[Case]) -> ElementTree.ElementTree:
    root = ElementTree.Element("testsuite", name="linux-selftests", tests=str(len(cases)))
    for case in cases:
        element = ElementTree.SubElement(root, "testcase", classname=case.suite, name=case.name)
        if case.fails_the_run:
            ElementTree.SubElement(element, "failure", message=f"{case.verdict}: {case.broker}")
        elif case.verdict != Verdict.AGREES:
            ElementTree.SubElement(element, "skipped", message=case.reason or case.verdict)
    return ElementTree.ElementTree(root)


def write_docs(cases: list[Case], runs: list[Runs], page: Path) -> None:
    before, marker, rest = page.read_text().partition("<!-- scripts/selftests -->\n")
    version = ".".join(platform.release().split(".")[:2])
    after = rest[rest.index("<!-- end -->") :]
    page.write_text(f"{before}{marker}On Linux {version}:\n\n{table(cases, runs)}{after}")


def write_reports(cases: list[Case], runs: list[Runs], directory: Path) -> None:
    entries = [dataclasses.asdict(case) | {"verdict": case.verdict} for case in cases]
    document = {"version": 1, "kernel": platform.release(), "cases": entries}
    (directory / "results.json").write_text(json.dumps(document, indent=1) + "\n")
    (directory / "results.md").write_text(table(cases, runs))
    _junit(cases).write(directory / "results.xml", encoding="utf-8", xml_declaration=True)
