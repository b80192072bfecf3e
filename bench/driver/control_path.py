"""What a control plane pays: calls, load time and memory."""

from clients import large_map_in_broker, large_map_in_kernel, on_kernel, under_broker
from pages import markdown_table

CALLS = {
    "lookup_ns": "Map lookup",
    "batch_lookup_ns": "Batch lookup of 1,000, for each entry",
    "batch_update_ns": "Batch update of 1,000, for each entry",
    "untrapped_ns": "A system call that is not trapped (`getppid`)",
}
PROGRAM_SIZES = [3_000, 10_000, 30_000, 100_000]


def calls_table() -> str:
    kernel, broker = on_kernel("calls"), under_broker("calls")
    return markdown_table(
        ["Call", "Kernel, ns", "Broker, ns", "Broker / kernel"],
        [
            [title, f"{kernel[key]:.0f}", f"{broker[key]:.0f}", f"{broker[key] / kernel[key]:.2f}"]
            for key, title in CALLS.items()
        ],
    )


def load_table() -> str:
    lines = []
    for size in PROGRAM_SIZES:
        kernel, broker = on_kernel("load", str(size)), under_broker("load", str(size))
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
