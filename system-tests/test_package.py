"""The Debian package, unpacked, with the checkout hidden."""

import re

import pytest
from harness import BUILD, ROOT, wait_until
from harness.commands import execute


@pytest.fixture(scope="module")
def package():
    return execute([ROOT / "scripts/package", "--no-build"], timeout=300).stdout.split()[-1]


@pytest.fixture
def root(package, tmp_path):
    execute(["dpkg-deb", "--extract", package, tmp_path / "root"])
    return tmp_path / "root"


def test_the_package_names_its_libraries(package):
    dependencies = execute(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert all(name in dependencies for name in ("libbpf1", "libfuse3-3", "libllvm14"))


def test_meson_installs_what_the_package_holds_and_keeps_the_settings(root, tmp_path):
    def names_under(directory):
        return sorted(
            file.name.removesuffix(".gz") for file in directory.rglob("*") if file.is_file()
        )

    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "installed"]
    execute(install)
    assert names_under(tmp_path / "installed") == names_under(root)
    [settings] = (tmp_path / "installed").rglob("xdp-broker.toml")
    settings.write_text("fail_open = true")
    execute(install)
    assert settings.read_text() == "fail_open = true"


def test_the_service_forwards_with_only_the_units_capabilities(root, veth, tmp_path):
    unit = (root / "lib/systemd/system/xdp-broker.service").read_text()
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
