"""The check for a TRY that would leak the elements before it."""

import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    ("statement", "leaks"),
    [
        ("return Pair{share(fd), TRY(open())};", True),
        ("use({.first = name,\n .second = share(TRY(open()))});", True),
        ("Pair pair = {name, {TRY(open())}};", True),
        ("auto later = [name, fd = TRY(open())] {};", True),
        ("return Pair{TRY(open()), name};", False),
        ("use(name, TRY(open()));", False),
        ('return Pair{join(",", TRY(open()))};', False),
        ("return Pair{name, [] { TRY(open()); }};", False),
    ],
)
def test_only_a_try_after_another_element_is_found(tmp_path, statement, leaks):
    source = tmp_path / "part.cpp"
    source.write_text(f"Result<> part() {{\n  int a, b;\n  {statement}\n}}\n")
    check = [sys.executable, ROOT / "scripts/early_returns.py", source]
    done = subprocess.run(check, capture_output=True, text=True)
    assert (done.returncode, str(source) in done.stdout) == (leaks, leaks)
