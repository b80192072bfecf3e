"""What a control plane pays: calls, load time and memory."""

from statistics import median

from clients import (
    Client,
    in_turns,
    large_map_in_broker,
    large_map_in_kernel,
    on_kernel,
    result_of,
    under_broker,
)
from pages import markdown_table

CALLS = {
    "lookup_ns": "Map lookup",
    "batch_lookup_ns": "Batch lookup of 1,000, for each entry",
    "batch_update_ns": "Batch update of 1,000, for each entry",
    "untrapped_ns": "A system call that is not trapped (`getppid`)",
}
CALL_ROUNDS = 11
PROGRAM_SIZES = [3_000, 10_000, 30_000, 100_000]


def calls_table() -> str:
    sides = [on_kernel("calls"), on_kernel("calls", "filtered"), under_broker("calls")]
    kernel, filtered, broker = in_turns(sides, CALL_ROUNDS)

    def row(title: str, figure: str, reference: Client) -> list[str]:
        theirs, ours = median(reference.series(figure)), median(broker.series(figure))
        return [title, f"{theirs:.0f}", f"{ours:.0f}", f"{ours / theirs:.2f}"]

    return markdown_table(
        ["Call", "Kernel, ns", "Broker, ns", "Broker / kernel"],
        [
            *(row(title, figure, kernel) for figure, title in CALLS.items()),
            row("The same, beside a seccomp filter that allows all", "untrapped_ns", filtered),
        ],
    )


def load_table() -> str:
    lines = []
    for size in PROGRAM_SIZES:
        kernel, broker = (result_of(side("load", str(size))) for side in (on_kernel, under_broker))
        seconds = kernel["cold_s"], broker["cold_s"], broker["cached_s"]
        lines.append([f"{size:,}", *(f"{each:.3f}" for each in seconds)])
    return markdown_table(
        ["Instructions", "Kernel, s", "Broker cold, s", "Broker cached, s"], lines
    )


def memory_table() -> str:
    kernel, broker = large_map_in_kernel() / 2**20, large_map_in_broker() / 2**20
    title = "A million entries of 16 + 16 bytes"
    return markdown_table(
        ["Hash map", "Kernel, MiB", "Broker, MiB", "Broker / kernel"],
        [[title, f"{kernel:.1f}", f"{broker:.1f}", f"{broker / kernel:.2f}"]],
    )
