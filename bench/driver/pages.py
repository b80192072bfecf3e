"""Tables and the chart, and putting them into the docs."""

import os
import platform
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def markdown_table(heading: list[str], rows: list[list[str]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    widths = [max(len(cell) for cell in column) for column in zip(heading, *rows, strict=True)]

    def line(cells: list[str]) -> str:
        padded = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        return f"| {' | '.join([cells[0].ljust(widths[0]), *padded[1:]])} |\n"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "".join(line(cells) for cells in [heading, rule, *rows])


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    version = ".".join(platform.release().split(".")[:2])
    return f"Measured on {processor} with {os.cpu_count()} CPUs, under Linux {version}.\n"


def replace_section(name: str, text: str) -> None:
    marker = f"<!-- bench/run {name} -->\n"
    (page,) = (page for page in DOCS.glob("*.md") if marker in page.read_text())
    before, _, rest = page.read_text().partition(marker)
    page.write_text(f"{before}{marker}{text}{rest[rest.index('<!-- end -->') :]}")


def write_chart(speedups: dict[str, float]) -> None:
    left, width, top, step = 260, 420, 44, 24
    scale = width / max(*speedups.values(), 1)
    bottom = top + step * len(speedups)
    parts = [
        f'<rect width="740" height="{bottom + 28}" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">Speed under the broker, the kernel being 1</text>',
    ]
    for index, (title, speedup) in enumerate(speedups.items()):
        y, length = top + index * step, speedup * scale
        colour = "#2a6fb0" if speedup >= 1 else "#c8553d"
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="17" fill="{colour}"/>',
            f'<text x="{left + max(length, scale) + 6:.1f}" y="{y + 13}">{speedup:.2f}</text>',
        ]
    parts += [
        f'<path d="M{left + scale:.1f} {top - 6}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{left + scale:.1f}" y="{bottom + 16}" text-anchor="middle">kernel</text>',
    ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="13">'
    )
    (DOCS / "performance.svg").write_text("\n".join([opening, *parts, "</svg>\n"]))
