"""The settings of `serve`, from options and from the config file."""

import json
import os
import re
import signal
import tomllib

import pytest
from harness import BUILD, ROOT, wait_until
from harness.commands import execute

REFUSED_CALL = (
    "import ctypes; ctypes.CDLL('libbpf.so.1').bpf_map_create(2, None, 4, 1 << 20, 1 << 30, None)"
)
FULL = """\
cpus = [0]
always_spin = true
fail_open = true
kernel_fallback = true
log_level = "debug"
metrics = 9464
eal_args = ["--a", "b,c"]
keep_pins_seconds = 7

[ports]
z = "net_null0,size=64"
a = "0000:3b:00.0"

[[grant]]
container = "web"
interfaces = ["eth0", "*"]
perfmon = true
max_map_bytes = 5_000_000_000
max_objects = 2
max_compile_seconds_per_minute = 3
max_ports = 4
max_queues = 5
"""


@pytest.fixture
def check(tmp_path):
    def run(text, options=""):
        (tmp_path / "c.toml").write_bytes(text.encode())
        command = f"{BUILD}/xdp-broker serve --check --config {tmp_path}/c.toml {options}"
        return execute(command, check=False)

    return run


@pytest.mark.parametrize("text", [FULL, "\ufeff" + FULL.replace("\n", "\r\n")])
def test_every_key_is_read(check, text):
    settings = json.loads(check(text).stdout)
    assert list(settings.pop("ports").items()) == [
        ("z", "net_null0,size=64"),
        ("a", "0000:3b:00.0"),
    ]
    assert settings == {
        "cpus": [0],
        "always_spin": True,
        "fail_open": True,
        "kernel_fallback": True,
        "log_level": "debug",
        "metrics": "9464",
        "eal_args": ["--a", "b,c"],
        "store": None,
        "sign": None,
        "trust": [],
        "keep_pins_seconds": 7,
        "grant": [tomllib.loads(FULL)["grant"][0] | {"namespace": None, "pod": None}],
    }


def test_options_override_the_file(check):
    settings = json.loads(check(FULL, "--log-level error --port a=net_ring0 --eal-arg=--x").stdout)
    assert settings["log_level"] == "error"
    assert settings["ports"] == {"z": "net_null0,size=64", "a": "net_ring0"}
    assert settings["eal_args"] == ["--x"]


def test_the_packaged_file_changes_nothing_and_its_examples_are_valid(check, tmp_path):
    packaged = (ROOT / "packaging/xdp-broker.toml").read_text()
    assert json.loads(check(packaged).stdout) == json.loads(check("").stdout)
    examples = re.sub(r"^#(?! )", "", packaged, flags=re.MULTILINE).replace('"1"', '"0"')
    execute([BUILD / "xdp-broker", "keygen", tmp_path / "site"])
    settings = json.loads(check(examples, f"--store {tmp_path}/store").stdout)
    assert all(settings.values())
    assert settings["trust"] == [f"{tmp_path}/site.pub"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\nlog-levl = 1", "", "c.toml:2: log-levl: unknown key; did you mean log_level?"),
        ("[port]", "", "c.toml:1: port: unknown key; did you mean ports?"),
        ("something = 1", "", "choose from ports, cpus"),
        ('fail_open = "yes"', "", "c.toml:1: fail_open: expected true or false"),
        ('log_level = "loud"', "", "choose debug, info"),
        ("log_level = debug", "", "c.toml:1:"),
        ("cpus = 8000", "", "c.toml:1: cpus: CPU 8000 does not exist"),
        ('metrics = "a:b"', "", "write one such as 9464"),
        ("metrics = 65536", "", "write one such as 9464"),
        ('[ports]\ncpus = "0"', "", "c.toml:2: cpus: this belongs to no table; move"),
        ("[grant]", "", "c.toml:1: grant: expected [[grant]]"),
        ("\n[[grant]]", "", "c.toml:2: grant: it names no container"),
        (
            "[[grant]]\ninterface = []",
            "",
            "c.toml:2: interface: unknown key; did you mean interfaces",
        ),
        ("[[grant]]\nmax_objects = -1", "", "c.toml:2: max_objects: expected a whole number"),
        (
            '[[grant]]\ncontainer = "a"\n' * 2,
            "",
            "c.toml:3: grant: container a has a grant already",
        ),
        ('[[grant]]\npod = "a"', "", "a pod needs its namespace"),
        ('[[grant]]\ncontainer = "a"\nnamespace = "b"', "", "give either"),
        ('[[grant]]\ncontainer = "pod:a/b"', "", "give either"),
        ('[[grant]]\nnamespace = "a"\npod = "*b"', "", "may end with '*'"),
        ('[ports]\n"a b" = "net_null0"', "", "c.toml:2: a b:"),
        ("", "--store .", "--store needs --sign"),
        ('trust = ["none.pub"]', "", "none.pub"),
        ("", "--cpus 1-0", "not a list of CPUs"),
        ("", "--cpus 0,", "not a list of CPUs"),
        ("", "--cpus 0,0", "listed twice"),
        ("", "--port net_null0,size=64", "write NAME=DEVICE"),
        ("", "--port a=", "has no device"),
        ("", "--port a=x --port a=y", "two ports are named a"),
    ],
)
def test_a_bad_setting_gives_one_line_with_the_cure(check, text, options, message):
    done = check(text, options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_sighup_reloads_the_log_level_and_a_bad_file_changes_nothing(unstarted_broker, tmp_path):
    broker, config = unstarted_broker, tmp_path / "c.toml"

    def reload(text, expected_line):
        config.write_text(text)
        broker.process.send_signal(signal.SIGHUP)
        wait_until(lambda: expected_line in broker.log(), expected_line)

    def logs_refusals():
        before = broker.log().count("broker info")
        broker.run(["/usr/bin/python3", "-Sc", REFUSED_CALL])
        return broker.log().count("broker info") > before

    config.write_text('log_level = "error"')
    broker.serve(f"--config {config}")
    pids = broker.status()["pids"]
    assert not logs_refusals()

    reload("log_level = 5", "the old settings stay in force")
    assert not logs_refusals()

    reload('log_level = "info"', "the new settings are in force")
    assert logs_refusals()
    reload("fail_open = true", "restart the broker for the other changes")
    assert broker.status()["pids"] == pids

    os.kill(pids["broker"], signal.SIGKILL)
    assert logs_refusals()
