"""Containers under crun and runc."""

# ruff: noqa: F811  # A test names its fixtures.
import json
import os
import signal
import socket

import pytest
from containers import both_runtimes, client, new_container  # noqa: F401
from harness import wait_until
from harness.commands import execute


@both_runtimes
def test_a_static_client_counts_its_traffic_and_leaves_nothing(broker, new_container, peer):
    container = new_container().configure(["client"]).start()
    container.plug_into(peer)
    assert container.ask("attach eth0") == "ok"
    assert container.ask("pin /sys/fs/bpf/counter") == "ok"
    assert peer.ping("10.1.0.1")
    assert int(container.ask("count")) > 0
    status = broker.status()
    assert [port["name"] for port in status["ports"]] == ["eth0"]
    assert [session["container"] for session in status["clients"]] == [container.name]

    os.kill(status["pids"]["broker"], signal.SIGKILL)
    assert int(container.ask("count")) > 0

    container.process.stdin.close()
    assert container.process.wait(30) == 0
    wait_until(lambda: "c0" not in peer.run("ip link").stdout, "its namespace to go", timeout=30)
    kinds = "ports", "programs", "maps", "clients"
    wait_until(lambda: not any(broker.status()[kind] for kind in kinds), "its objects to go")


@both_runtimes
def test_a_container_without_capabilities_is_refused(new_container):
    container = new_container().configure(["client"], capabilities=[]).start()
    assert container.ask("attach lo") == "Operation not permitted"


@both_runtimes
def test_each_call_runs_once_under_a_storm_of_signals(new_container):
    assert new_container().configure(["client"]).start().ask("storm") == "ok"


@both_runtimes
def test_each_container_has_its_own_bpffs_which_an_added_process_shares(broker, new_container):
    first = new_container().configure(["client"]).start()
    assert first.ask("attach lo") == "ok"
    assert first.ask("pin /sys/fs/bpf/counter") == "ok"
    listing = ["busybox", "ls", "/sys/fs/bpf"]
    assert "counter" not in new_container().configure(listing).run().stdout
    assert "counter" not in broker.run(listing).stdout
    assert "counter" in broker.home.run(first.command("exec", first.name, *listing)).stdout


@both_runtimes
def test_the_bundles_own_rules_stay_in_force(new_container):
    denied = {"names": ["mkdir", "mkdirat", "bpf"], "action": "SCMP_ACT_ERRNO", "errnoRet": 31}
    seccomp = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [denied]}
    script = "echo attach lo | client; busybox mkdir /dev/new"
    done = new_container().configure(["sh", "-c", script], seccomp=seccomp).run(check=False)
    assert done.stdout == "ready\nok\n"
    assert "Too many links" in done.stderr


@both_runtimes
def test_the_profile_alone_puts_a_container_under_the_broker(broker, new_container, runtime):
    profile = json.loads(broker.cli(f"seccomp-profile --runtime {runtime} --name web").stdout)
    container = new_container().configure(["client"], seccomp=profile, patch=None).start()
    assert container.ask("attach lo") == "ok"
    assert container.ask("pin /sys/fs/bpf/counter") == "ok"
    assert [session["container"] for session in broker.status()["clients"]] == ["web"]


@both_runtimes
def test_a_32_bit_program_can_read_a_link_under_the_launcher(new_container):
    container = new_container().configure(["old"])
    source = """char target[99];
    void _start(void) {
      int size;
      __asm__ volatile("int $0x80" : "=a"(size) : "a"(85), "b"("/bin/sh"), "c"(target), "d"(99));
      __asm__ volatile("int $0x80" : : "a"(1), "b"(size));
    }"""
    output = container.bundle / "rootfs/bin/old"
    execute(f"clang-19 -m32 -static -nostdlib -x c - -o {output}", stdin=source)
    assert container.run(check=False).returncode == len("busybox")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"{", "not JSON"),
        (b'{"fds": ["seccompFd"], "pid": 1, "state": {"id": "a"}}', "no seccomp listener"),
    ],
)
def test_a_bad_hand_over_is_logged(broker, message, cause):
    with socket.socket(socket.AF_UNIX) as runtime, open("/dev/null") as no_listener:
        runtime.connect(str(broker.directory / "oci"))
        socket.send_fds(runtime, [message], [no_listener.fileno()])
    wait_until(lambda: cause in broker.log(), "the log line")
    assert broker.status()["clients"] == []
