"""The check of the layers finds each way round them."""

import shutil
import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    ("file", "line", "finding"),
    [
        ("broker/maps/map.cpp", '#include "broker/publish/publisher.hpp"', "higher layer"),
        ("broker/maps/map.cpp", "#include <broker/broker.hpp>", "higher layer"),
        ("broker/maps/map.hpp", '#include "../ports/ports.hpp"', "higher layer"),
        ("broker/maps/map.hpp", "class Publisher;", "higher layer"),
        ("broker/maps/map.cpp", "bool b = type == BPF_MAP_TYPE_HASH;", "ask the MapType"),
        ("broker/maps/map.cpp", "std::mutex unranked;", "Rank"),
        ("broker/new/part.cpp", "", "has no row"),
        ("supervisor/child.cpp", '#include "broker/state/vault.hpp"', "may use"),
    ],
)
def test_a_broken_layer_is_found(tmp_path, file, line, finding):
    for folder in "docs", "broker", "supervisor":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    check = [sys.executable, ROOT / "scripts/layers.py", tmp_path]
    subprocess.run(check, check=True)

    (tmp_path / file).parent.mkdir(exist_ok=True)
    with (tmp_path / file).open("a") as source:
        print(line, file=source)
    done = subprocess.run(check, capture_output=True, text=True)
    assert done.returncode == 1
    assert finding in done.stdout
