"""Runs one client on the kernel and under the broker, and prints the ratios."""

import argparse
import os
import tempfile

import control_path
import packet_path
import pages
import source_ir
from clients import on_kernel, result_of

CONTROL_PARTS = {
    "calls": control_path.calls_table,
    "load": control_path.load_table,
    "memory": control_path.memory_table,
}


def parse_arguments(workloads: list[str]) -> argparse.Namespace:
    parts = ["packets", "levers", "source", *CONTROL_PARTS]
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog=f"Parts: {', '.join(parts)}. Workloads: {', '.join(workloads)}.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a part or a workload (packets)")
    parser.add_argument("--all", action="store_true", help="every part")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="only compare the workloads' outputs")
    mode.add_argument(
        "--noisy", action="store_true", help="on a busy machine: best of short rounds"
    )
    mode.add_argument("--write-docs", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    options.names = parts if options.all else options.names or ["packets"]
    for name in set(options.names) - {*parts, *workloads}:
        parser.error(f"no part or workload is named {name}")
    if options.write_docs and set(options.names) & set(workloads):
        parser.error("--write-docs takes whole parts")
    return options


def main() -> None:
    workloads = result_of(on_kernel("list"))
    options = parse_arguments([workload["name"] for workload in workloads])

    def report(part: str, text: str) -> None:
        print(text, flush=True)
        if options.write_docs:
            pages.replace_section(part, text)

    chosen = [workload for workload in workloads if workload["name"] in options.names]
    if not chosen and {"packets", "levers", "source"} & set(options.names):
        chosen = workloads
    method = "brief" if options.check else "noisy" if options.noisy else "standard"
    rows = [packet_path.measure(workload, method) for workload in chosen]
    if options.check:
        print(f"The outputs of {len(rows)} workloads agree.")
        return

    report("machine", pages.describe_machine())
    if rows:
        report("packets", packet_path.table(rows))
    if rows and options.write_docs:
        pages.write_chart({row.title: row.speedup for row in rows})
    if "levers" in options.names:
        report("levers", packet_path.lever_table(rows, method))
    if "source" in options.names:
        report("source", source_ir.source_table(rows, method))
    for part, table in CONTROL_PARTS.items():
        if part in options.names:
            report(part, table())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="xb-", dir="/tmp") as scratch:
        os.environ["XDP_BROKER_DIR"] = f"{scratch}/broker"
        main()
