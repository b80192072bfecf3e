"""Judging the two runs of each subtest, and writing the reports."""

import dataclasses
import enum
import json
import platform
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


def _row(title: str, cases: list[Case]) -> str:
    compared = [case for case in cases if case.verdict != Verdict.NOT_COMPARED]
    passed = sum(case.verdict in (Verdict.AGREES, Verdict.UNEXPECTED_PASS) for case in compared)
    wrong = sum(case.broker == Status.WRONG_VALUE for case in compared)
    share = f"{passed / len(compared):.1%}" if compared else "-"
    return f"| {title} | {len(cases)} | {len(compared)} | {passed} | {share} | {wrong} |\n"


def table(cases: list[Case]) -> str:
    text = (
        "| Suite | Subtests | Pass natively | Of those, under the broker | Share | Wrong values |\n"
    )
    text += "|---|--:|--:|--:|--:|--:|\n"
    for suite in dict.fromkeys(case.suite for case in cases):
        text += _row(suite, [case for case in cases if case.suite == suite])
    return text + _row("All", cases)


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


def write_docs(cases: list[Case], page: Path) -> None:
    before, marker, rest = page.read_text().partition("<!-- scripts/selftests -->\n")
    version = ".".join(platform.release().split(".")[:2])
    after = rest[rest.index("<!-- end -->") :]
    page.write_text(f"{before}{marker}On Linux {version}:\n\n{table(cases)}{after}")


def write_reports(cases: list[Case], directory: Path) -> None:
    entries = [dataclasses.asdict(case) | {"verdict": case.verdict} for case in cases]
    document = {"version": 1, "kernel": platform.release(), "cases": entries}
    (directory / "results.json").write_text(json.dumps(document, indent=1) + "\n")
    (directory / "results.md").write_text(table(cases))
    _junit(cases).write(directory / "results.xml", encoding="utf-8", xml_declaration=True)
