"""The demo, and the benchmarks as far as they can be tested without a clock."""

import re

from harness import ROOT
from harness.commands import execute


def test_the_demo_counts_its_traffic():
    scripts = ROOT / "scripts"
    output = execute([scripts / "isolated", 100, scripts / "demo", "--inside"], timeout=120).stdout
    assert sorted(re.findall(r'"packets": (\d+)', output)) == ["3", "5"]


def test_every_workload_gives_the_same_outputs_in_the_kernel_under_the_broker_and_as_c():
    output = execute([ROOT / "bench/run", "--check"], timeout=300).stdout
    assert re.fullmatch(r"The outputs of 1\d workloads agree\.\n", output)
