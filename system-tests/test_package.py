"""The Debian packages, unpacked, with the checkout hidden."""

import os
import re
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, wait_until
from harness.commands import execute
from harness.packages import unpack_broker_and_compiler


@pytest.fixture(scope="module")
def packages():
    files = execute([ROOT / "scripts/package", "--no-build"], timeout=300).stdout.split()
    return {Path(file).name.split("_")[0]: file for file in files}


@pytest.fixture
def root(packages, tmp_path):
    unpack_broker_and_compiler(tmp_path / "root")
    return tmp_path / "root"


def test_llvm_and_dpdk_come_only_with_their_own_packages(packages):
    def needs(file):
        libraries = execute(["dpkg-deb", "--field", file, "Depends"]).stdout
        return [name for name in ("libbpf1", "libllvm", "librte") if name in libraries]

    assert {name: needs(file) for name, file in packages.items()} == {
        "xdp-broker": ["libbpf1"],
        "xdp-broker-jit": ["libllvm"],
        "xdp-broker-dpdk": ["librte"],
    }


def test_the_tutorial_after_its_installation(root, host, tmp_path):
    environment = f"env PATH={root}/usr/sbin:{os.environ['PATH']} XDP_BROKER_DIR={tmp_path}/run"
    page = root / "usr/share/doc/xdp-broker/tutorial.md"
    done = host.run(f"{environment} {sys.executable} {ROOT}/system-tests/tutorial.py {page} 1")
    assert "blocked" in done.stdout


def test_meson_installs_what_the_package_holds_and_keeps_the_settings(root, tmp_path):
    def names_under(directory):
        files = [file for file in directory.rglob("*") if file.is_file() and not file.is_symlink()]
        return {file.name.removesuffix(".gz") for file in files} - {"changelog", "copyright"}

    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "installed"]
    execute(install)
    assert names_under(tmp_path / "installed") == names_under(root)
    [settings] = (tmp_path / "installed").rglob("etc/xdp-broker.toml")
    settings.write_text("fail_open = true")
    execute(install)
    assert settings.read_text() == "fail_open = true"


def test_the_service_forwards_with_only_the_units_capabilities(root, veth, tmp_path):
    unit = next(root.rglob("xdp-broker.service")).read_text()
    granted = " ".join(re.findall(r"^CapabilityBoundingSet=(.*)", unit, re.M)).lower().split()
    bounding = ",".join(["-all", *(name.replace("cap_", "+") for name in granted)])
    service = re.findall(r"^ExecStart=(.*)", unit, re.M)[0].replace("/etc", f"{root}/etc")
    command = f"env -C / XDP_BROKER_DIR={tmp_path}/run {root}"
    for directory in BUILD, ROOT:
        veth.host.run(f"mount -t tmpfs none {directory}")

    veth.host.start(f"setpriv --no-new-privs --bounding-set={bounding} {command}{service}")
    cli = f"{command}/usr/sbin/xdp-broker"
    wait_until(lambda: veth.host.run(f"{cli} status", check=False).returncode == 0, "the broker")
    program = root / "usr/share/xdp-broker/examples/ping_responder.bpf.o"
    veth.accept_xdp_frames()
    veth.host.run(f"{cli} run -- ip link set dev v0 xdp obj {program} sec xdp")
    assert veth.peer.ping(veth.address)
    assert veth.host.json(f"{cli} status --json")["ports"][0]["counters"]["verdicts"]["tx"] > 0
    veth.host.run(f"{cli} stop")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("st", ["status", "stop"]),
        ("serve --c", ["--config", "--cpus", "--check"]),
        ("capture -i l", ["lo"]),
    ],
)
def test_completion_offers_what_help_lists(root, words, expected):
    script = f"""
        . /usr/share/bash-completion/bash_completion
        . {root}/usr/share/bash-completion/completions/xdp-broker
        COMP_LINE="{root}/usr/sbin/xdp-broker {words}"
        COMP_WORDS=($COMP_LINE) COMP_POINT=${{#COMP_LINE}}
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _xdp_broker
        echo "${{COMPREPLY[@]}}"
    """
    assert sorted(execute(["bash", "-c", script]).stdout.split()) == sorted(expected)
