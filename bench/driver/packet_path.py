"""Time for a packet: in the kernel, under the broker and as native C."""

import sys
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from clients import on_kernel, under_broker
from pages import markdown_table

# The names that $XDP_BROKER_JIT_DISABLE takes.
LEVERS = {
    "inline-helpers": "Helpers and map operations inlined",
    "constant-shapes": "Key size, value size and capacity as constants",
    "inline-functions": "Subprograms inlined",
    "inner-templates": "Inner maps specialised by their template",
    "split-stack": "Stack slots in registers",
    "alias-information": "Alias information",
    "merge-accesses": "Adjacent loads and stores merged",
    "host-cpu": "This CPU's instructions",
}
# They take seconds to set up, and wait for memory more than for code.
TOO_LARGE_FOR_LEVERS = {"million_flows", "router"}


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    typical: bool
    kernel_ns: float  # Net of its loop.
    loop_ns: float
    broker_ns: float
    native_ns: float | None
    outputs: int

    @property
    def speedup(self) -> float:
        return self.kernel_ns / self.broker_ns


def require_agreement(name: str, expected: int, figures: Any, side: str) -> None:
    if figures["outputs"] != expected:
        sys.exit(f"{name}: the outputs {side} differ from the kernel's")


def measure(workload: Any, method: str) -> Row:
    name = workload["name"]
    arguments = name, method
    kernel = on_kernel("bpf", *arguments)
    broker = under_broker("bpf", *arguments)
    require_agreement(name, kernel["outputs"], broker, "under the broker")
    native = on_kernel("native", *arguments) if workload["has_native"] else None
    if native:
        require_agreement(name, kernel["outputs"], native, "of native C")
    return Row(
        name,
        workload["title"],
        workload["typical"],
        # The kernel reports whole nanoseconds, so a cheap program can seem to cost nothing.
        kernel_ns=max(kernel["reported_ns"] - kernel["empty_reported_ns"], 0),
        loop_ns=kernel["empty_reported_ns"],
        broker_ns=broker["wall_ns"],
        native_ns=native and native["wall_ns"],
        outputs=kernel["outputs"],
    )


def table(rows: list[Row]) -> str:
    text = markdown_table(
        ["Workload", "Kernel, ns", "(its loop)", "Broker, ns", "Speed-up", "C, ns", "Broker / C"],
        [
            [
                row.title + (" \\*" if row.typical else ""),
                f"{row.kernel_ns:.0f}",
                f"({row.loop_ns:.0f})",
                f"{row.broker_ns:.1f}",
                f"{row.speedup:.2f}",
                f"{row.native_ns:.1f}" if row.native_ns else "",
                f"{row.broker_ns / row.native_ns:.2f}" if row.native_ns else "",
            ]
            for row in rows
        ],
    )
    typical = [row.speedup for row in rows if row.typical]
    if len(typical) > 1:
        text += (
            f"\n\\* The geometric mean of these speed-ups is **{geometric_mean(typical):.2f}**.\n"
        )
    return text


def lever_table(rows: list[Row], method: str) -> str:
    rows = [row for row in rows if row.name not in TOO_LARGE_FOR_LEVERS]
    lines = []
    for lever, meaning in LEVERS.items():
        slowdown = {}
        for row in rows:
            figures = under_broker("bpf", row.name, method, without=lever)
            require_agreement(row.name, row.outputs, figures, f"without {lever}")
            slowdown[row.name] = figures["wall_ns"] / row.broker_ns
        worst = max(slowdown, key=slowdown.__getitem__)
        mean = geometric_mean(slowdown.values())
        lines.append([f"{meaning} (`{lever}`)", f"{mean:.2f}", f"{slowdown[worst]:.2f}", worst])
    return markdown_table(["Switched off", "Time, geometric mean", "At most", "In"], lines)
