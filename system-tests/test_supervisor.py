"""The supervisor: what survives a SIGKILL, and how a broker starts and ends."""

import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, example, patiently, wait_until
from harness.processes import has_ended, suspend

PIN = "/sys/fs/bpf/kept"


def attach(broker, name):
    broker.run(f"ip link set dev v0 xdp obj {example(name)} sec xdp")


@pytest.mark.parametrize("name", ["broker", "dataplane"])
def test_pins_ids_contents_and_attachments_survive_a_kill(broker, veth, name):
    broker.run(f"bpftool map create {PIN} type hash key 1 value 1 entries 4 name kept")
    broker.run(f"bpftool map update pinned {PIN} key 1 value 42")
    attach(broker, "pass")

    def view():
        commands = ["map show", "prog show", f"map dump pinned {PIN}", "net show"]
        return [broker.json(f"bpftool -j {command}") for command in commands]

    before = view()
    for _ in range(3):
        broker.restart(name, within=5)
        assert view() == before
    assert veth.peer.ping(veth.address)
    broker.run("bpftool map create /sys/fs/bpf/new type array key 4 value 4 entries 1 name new")
    assert broker.json("bpftool -j map show name new")["id"] > max(old["id"] for old in before[0])


def test_a_clients_open_fd_survives_the_broker(broker):
    script = """
import ctypes, os, sys
libbpf = ctypes.CDLL("libbpf.so.1")
key, value, found = (ctypes.c_uint(number) for number in (1, 42, 0))
fd = libbpf.bpf_map_create(1, b"held", 4, 4, 1, None)
print(libbpf.bpf_map_update_elem(fd, ctypes.byref(key), ctypes.byref(value), 0), flush=True)
sys.stdin.readline()
result = libbpf.bpf_map_lookup_elem(fd, ctypes.byref(key), ctypes.byref(found))
print(result, found.value, flush=True)
os.close(fd)
sys.stdin.readline()
"""
    client = broker.start(["/usr/bin/python3", "-c", script], stdin=subprocess.PIPE)
    assert client.stdout.readline() == "0\n"
    broker.restart("broker")
    print(file=client.stdin, flush=True)
    assert client.stdout.readline() == "0 42\n"
    wait_until(lambda: broker.status()["maps"] == [], "the map to go with its last fd")


def test_an_interface_that_goes_while_no_broker_runs_is_released(broker, veth):
    attach(broker, "drop")
    pid = broker.status()["pids"]["broker"]
    suspend(pid)
    veth.host.run("ip link delete v0")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: broker.status()["programs"] == [], "its program to go")


@pytest.mark.parametrize("how", ["stop", signal.SIGQUIT])
def test_ending_restores_the_interface(broker, veth, how):
    before = veth.host.json("ip -d -j link show v0")
    attach(broker, "drop")
    pids = broker.status()["pids"].values()
    if how == "stop":
        broker.cli("stop")
    else:
        os.killpg(broker.process.pid, how)
        broker.process.wait(30)
    assert all(has_ended(pid) for pid in pids)
    assert broker.process.wait(30) == 0
    assert veth.host.json("ip -d -j link show v0") == before
    assert "restarting" not in broker.log()
    assert broker.home.run(f"ls {broker.directory}").stdout == "lock\n"


def test_two_cannot_serve_one_directory(broker):
    second = broker.cli("serve", check=False)
    assert second.returncode == 1
    assert f"(pid {broker.process.pid}) already serves" in second.stderr
    assert broker.answers()


def test_the_directory_may_be_deep_and_new(unstarted_broker):
    unstarted_broker.directory /= Path("a" * 100, "b" * 100)
    unstarted_broker.serve()
    unstarted_broker.run("true")


def test_a_crash_loop_is_paced(unstarted_broker, tmp_path):
    shutil.copy(BUILD / "xdp-broker", tmp_path)
    starts = tmp_path / "starts"
    starts.touch()
    dataplane = tmp_path / "xdp-broker-dataplane"
    dataplane.write_text(f"#!/bin/sh\ndate +%s.%N >>{starts}\nexit 1\n")
    dataplane.chmod(0o755)
    directory = f"XDP_BROKER_DIR={unstarted_broker.directory}"
    unstarted_broker.home.start(["env", directory, tmp_path / "xdp-broker", "serve"])
    wait_until(lambda: starts.read_text().count("\n") >= 6, "six starts")
    times = [float(line) for line in starts.read_text().split()]
    assert times[5] - times[0] > 0.5


def test_systemd_is_told_when_the_broker_is_ready(unstarted_broker, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(patiently(30))
        monkeypatch.setenv("NOTIFY_SOCKET", manager.getsockname())
        unstarted_broker.serve()
        assert manager.recv(100) == b"READY=1"


def install_with_another_build(directory, odd_one):
    for name in "xdp-broker", "xdp-broker-dataplane", "xdp-broker-jit":
        shutil.copy(BUILD / name, directory)
    code = (directory / odd_one).read_bytes()
    changed = re.sub(rb"xdp-broker build \w{16}", b"xdp-broker build " + b"0" * 16, code)
    assert changed != code
    (directory / odd_one).write_bytes(changed)


def test_a_dataplane_of_another_build_is_noticed(unstarted_broker, tmp_path):
    install_with_another_build(tmp_path, "xdp-broker-dataplane")
    serve = f"env XDP_BROKER_DIR={unstarted_broker.directory} {tmp_path}/xdp-broker serve"
    ended = unstarted_broker.home.run(serve, check=False)
    assert ended.returncode != 0
    assert "install all parts of one build" in ended.stderr


def test_a_compiler_of_another_build_is_noticed(unstarted_broker, veth, tmp_path):
    broker = unstarted_broker
    install_with_another_build(tmp_path, "xdp-broker-jit")
    with open(tmp_path / "log", "w") as log:
        serve = f"env XDP_BROKER_DIR={broker.directory} {tmp_path}/xdp-broker serve"
        broker.process = broker.home.start(serve, stderr=log)
    wait_until(broker.answers, "the broker", timeout=30)
    attach = broker.run(f"ip link set dev v0 xdp obj {example('drop')} sec xdp", check=False)
    assert attach.returncode != 0
    assert "install all parts of one build" in (tmp_path / "log").read_text()
