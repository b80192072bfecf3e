"""Races the dataplane against hand-written DPDK, from receive to send, on a null port."""

import argparse
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median, quantiles

import pages
from sides import Side, Work, brokered, by_hand

MILLION = 1 << 20
ALL_NEW = (1 << 32) - 1
MANY_FLOWS = Work("balancer", 900_000, MILLION)
FLOOD = Work("balancer", ALL_NEW, MILLION)

# The geometric mean is of these.
SIX = {
    "swap": ("MAC swap", Work("swap")),
    "counter": ("Flow counters, 16,384 flows", Work("counter", 16384, 65536)),
    "counter-large": ("Flow counters, 900,000 flows", Work("counter", 900_000, MILLION)),
    "lpm": ("LPM filter, 500,000 prefixes", Work("filter", 500_000, 500_000)),
    "balancer": ("LRU balancer, 16,384 flows", Work("balancer", 16384, 65536)),
    "balancer-large": ("LRU balancer, 900,000 flows", MANY_FLOWS),
}
RACES = {**SIX, "router": ("Router, 750,000 routes", Work("router", 750_000, 750_000))}
# One work of ours against another.
CONTRASTS = {
    "redirect": ("`bpf_redirect`, against `XDP_TX`", Work("redirect"), Work("swap")),
    "redirect-map": ("`bpf_redirect_map`, against `XDP_TX`", Work("redirect_map"), Work("swap")),
    "flood": ("Balancer, every flow new, against 900,000 flows", FLOOD, MANY_FLOWS),
    "flood-workers": (
        "That flood on two workers, against one",
        Work("balancer", ALL_NEW, MILLION, workers=2),
        FLOOD,
    ),
}

Entrant = AbstractContextManager[Side]


@dataclass
class Result:
    ours: list[float]
    theirs: list[float]

    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def extra_nanoseconds(self) -> float:
        return median(1e3 / a - 1e3 / b for a, b in zip(self.ours, self.theirs, strict=True))

    def cells(self) -> list[str]:
        low, middle, high = quantiles(self.ratios())
        rates = [f"{median(self.ours):.1f}", f"{median(self.theirs):.1f}"]
        return [*rates, f"{middle:.2f} ({low:.2f} to {high:.2f})"]


@dataclass
class Referee:
    rounds: int
    seconds: float
    watch: str

    def race(self, entrants: list[Entrant], same_output: bool) -> Result:
        """The first is ours, and the fastest of the others counts.

        The turns are short, because the machine's speed changes every few seconds.
        """
        with contextlib.ExitStack() as stack:
            sides = [stack.enter_context(entrant) for entrant in entrants]
            digests = {side.digest for side in sides}
            assert not same_output or len(digests) == 1, f"the sides sent other frames: {digests}"
            for side in sides:
                side.get_set()
            turns = [[side.take_turn(self.seconds) for side in sides] for _ in range(self.rounds)]
            for side in sides:
                side.rest()
            for side in sides if self.watch else []:
                side.get_set()
                os.kill(side.pid, signal.SIGCONT)
                subprocess.run(self.watch.replace("PID", str(side.pid)), shell=True, check=True)
                side.rest()
        ours, *others = (list(rates) for rates in zip(*turns, strict=True))
        return Result(ours, max(others, key=median))


def peers(work: Work) -> list[Entrant]:
    has_fib = work.name in ("filter", "router")
    tunings = ["", "--force-max-simd-bitwidth=512"] if has_fib else [""]
    return [by_hand(work, tuning) for tuning in tunings]


def race_table(names: list[str], referee: Referee, release: Path | None) -> str:
    rivals: Callable[[Work], list[Entrant]] = (
        (lambda work: [brokered(work, release)]) if release else peers
    )
    rows, ratios = [], {}
    for name in names:
        title, work = RACES[name]
        result = referee.race([brokered(work), *rivals(work)], same_output=True)
        ratios[name] = median(result.ratios())
        rows.append([title, *result.cells()])
        if name == list(SIX)[-1] and ratios.keys() >= SIX.keys():
            mean = geometric_mean(ratios[each] for each in SIX)
            rows.append(["**Geometric mean of these six**", "", "", f"**{mean:.2f}**"])
    heading = ["Work", "Broker, Mpps", "Other build" if release else "By hand", "Ratio"]
    return pages.markdown_table(heading, rows)


def contrast_table(names: list[str], referee: Referee) -> str:
    rows = []
    for name in names:
        title, first, second = CONTRASTS[name]
        result = referee.race([brokered(first), brokered(second)], same_output=False)
        rows.append([title, *result.cells(), f"{result.extra_nanoseconds():+.1f}"])
    return pages.markdown_table(["Work", "Mpps", "Against", "Ratio", "ns a frame"], rows)


def main() -> None:
    names = [*RACES, *CONTRASTS]
    parser = argparse.ArgumentParser(
        prog="bench/race", description=__doc__, epilog=f"Rows: {', '.join(names)}."
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="(all)")
    parser.add_argument("--rounds", type=int, default=21, help="turns of each side (21)")
    parser.add_argument("--seconds", type=float, default=0.08, help="of each turn (0.08)")
    parser.add_argument("--against", type=Path, metavar="BUILD", help="race another build instead")
    parser.add_argument(
        "--watch", default="", metavar="COMMAND", help="run it beside each side; PID is replaced"
    )
    parser.add_argument("--write-docs", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    for name in set(options.rows) - set(names):
        parser.error(f"no row is named {name}")
    if options.write_docs and (options.rows or options.against):
        parser.error("--write-docs needs all rows, against hand-written DPDK")
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")
    if not 0 < options.seconds <= 0.5:
        parser.error("--seconds must be at most 0.5, or a stopped dataplane is taken for hung")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the sides are ended.
    print(pages.describe_machine())
    referee = Referee(options.rounds, options.seconds, options.watch)
    chosen = options.rows or names
    tables = {}
    if races := [name for name in RACES if name in chosen]:
        tables["race"] = race_table(races, referee, options.against)
        print(tables["race"], flush=True)
    if contrasts := [name for name in CONTRASTS if name in chosen]:
        tables["contrasts"] = contrast_table(contrasts, referee)
        print(tables["contrasts"], flush=True)
    if options.write_docs:
        for name, table in tables.items():
            pages.replace_section(name, table)


if __name__ == "__main__":
    main()
