"""scripts/test-changed, in a repository of its own."""

import shutil

import pytest
from harness import ROOT
from harness.commands import execute


@pytest.fixture
def choose(tmp_path):
    for folder in "scripts", "base/versions":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for step in "init", "add .", "-c user.name=test -c user.email=test@example.org commit -m start":
        execute(f"git -C {tmp_path} {step}")

    def after_changing(*files):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        return execute([tmp_path / "scripts/test-changed", "--list"]).stdout.splitlines()

    return after_changing


def test_it_runs_what_the_changes_touch(choose):
    assert choose() == ["No change touches a test."]
    assert choose("compat-tests/maps/a.cpp", "cli/capture/b.cpp", "system-tests/test_run.py") == [
        "scripts/compat maps",
        "/usr/bin/python3 -m pytest --quiet system-tests/test_capture.py system-tests/test_run.py",
    ]
    assert choose("base/fd.hpp") == ["scripts/test"]


def test_the_map_names_only_tests_that_exist():
    lines = (ROOT / "scripts/test-map").read_text().splitlines()
    names = {name for line in lines if line[0] != "#" for name in line.split()[1:]}
    for name in names - {"all", "unit", "@area"}:
        path = f"compat-tests/{name[1:]}" if name[0] == "@" else f"system-tests/test_{name}.py"
        assert (ROOT / path).exists()
