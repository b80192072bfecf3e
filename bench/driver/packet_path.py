"""Time for a packet: in the kernel, under the broker and as native C."""

import sys
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any

from clients import Client, Command, in_turns, on_kernel, under_broker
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
    "forward-stores": "Loads take bytes from earlier stores",
    "burst-loop": "The loop compiled with the program",
    "host-cpu": "This CPU's instructions",
}
ROUNDS = {"standard": 11, "noisy": 30, "brief": 1}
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
    kernel_outputs: Any

    @property
    def speedup(self) -> float:
        return self.kernel_ns / self.broker_ns


def compare(
    name: str, sides: dict[str, Command], method: str, kernel_outputs: Any = None
) -> dict[str, Client]:
    """Ends the run unless every side's outputs are the kernel's, given or from its own side."""
    clients = dict(zip(sides, in_turns(list(sides.values()), ROUNDS[method]), strict=True))
    if kernel_outputs is None:
        kernel_outputs = clients["kernel"].result["outputs"]
    for side, client in clients.items():
        if client.result["outputs"] != kernel_outputs:
            sys.exit(f"{name}: the outputs of '{side}' differ from the kernel's")
    return clients


def typical(client: Client, method: str, figure: str = "wall_ns") -> float:
    return min(client.series(figure)) if method == "noisy" else median(client.series(figure))


def measure(workload: Any, method: str) -> Row:
    name = workload["name"]
    sides = {"kernel": on_kernel("bpf", name, method), "broker": under_broker("bpf", name, method)}
    if workload["has_native"]:
        sides["native C"] = on_kernel("native", name, method)
    clients = compare(name, sides, method)
    loop_ns = typical(clients["kernel"], method, "empty_reported_ns")
    return Row(
        name,
        workload["title"],
        workload["typical"],
        # The kernel reports whole nanoseconds, so a cheap program can seem to cost nothing.
        kernel_ns=max(typical(clients["kernel"], method, "reported_ns") - loop_ns, 0),
        loop_ns=loop_ns,
        broker_ns=typical(clients["broker"], method),
        native_ns=typical(clients["native C"], method) if workload["has_native"] else None,
        kernel_outputs=clients["kernel"].result["outputs"],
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
    starred = [row.speedup for row in rows if row.typical]
    if len(starred) > 1:
        text += (
            f"\n\\* The geometric mean of these speed-ups is **{geometric_mean(starred):.2f}**.\n"
        )
    return text


def lever_table(rows: list[Row], method: str) -> str:
    slowdowns: dict[str, dict[str, float]] = {lever: {} for lever in LEVERS}
    for row in (row for row in rows if row.name not in TOO_LARGE_FOR_LEVERS):
        name = row.name
        sides = {"all levers": under_broker("bpf", name, method)}
        sides |= {lever: under_broker("bpf", name, method, without=lever) for lever in LEVERS}
        clients = compare(name, sides, method, row.kernel_outputs)
        times = {side: typical(each, method) for side, each in clients.items()}
        for lever in LEVERS:
            slowdowns[lever][name] = times[lever] / times["all levers"]
    lines = []
    for lever, meaning in LEVERS.items():
        slowdown = slowdowns[lever]
        worst = max(slowdown, key=slowdown.__getitem__)
        mean = geometric_mean(slowdown.values())
        lines.append([f"{meaning} (`{lever}`)", f"{mean:.2f}", f"{slowdown[worst]:.2f}", worst])
    return markdown_table(["Switched off", "Time, geometric mean", "At most", "In"], lines)
