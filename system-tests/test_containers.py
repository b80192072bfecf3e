"""Containers under crun and runc, with a root file system made from busybox-static."""

import json
import os
import shutil
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import wait_until
from harness.commands import execute

both_runtimes = pytest.mark.parametrize("runtime", ["crun", "runc"])
LOADER_CAPABILITIES = ["CAP_BPF", "CAP_NET_ADMIN", "CAP_PERFMON"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    output = tmp_path_factory.mktemp("client") / "client"
    execute(["clang-14", "-static", Path(__file__).with_name("container_client.c"), "-o", output])
    return output


class Container:
    def __init__(self, broker, runtime, bundle, client):
        self.broker, self.bundle = broker, bundle
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.runtime = [runtime, "--root", bundle / "state"]
        if runtime == "crun":
            self.runtime.append("--cgroup-manager=disabled")
        (bundle / "rootfs/bin").mkdir(parents=True)
        shutil.copy("/bin/busybox", bundle / "rootfs/bin")
        (bundle / "rootfs/bin/sh").symlink_to("busybox")
        shutil.copy(client, bundle / "rootfs/bin")
        execute([runtime, "spec", "--bundle", bundle])
        self.path = bundle / "config.json"

    def configure(self, arguments, capabilities=LOADER_CAPABILITIES, seccomp=None, patch=""):
        config = json.loads(self.path.read_text())
        sets = dict.fromkeys(["bounding", "effective", "permitted"], capabilities)
        config["process"].update(args=arguments, terminal=False, capabilities=sets)
        config["mounts"] = [mount for mount in config["mounts"] if mount["type"] != "cgroup"]
        config["linux"].pop("resources", None)
        if seccomp:
            config["linux"]["seccomp"] = seccomp
        self.path.write_text(json.dumps(config))
        if patch is not None:
            self.broker.cli(f"oci-patch {patch} {self.path}")
        return self

    def command(self, *arguments):
        return [*self.runtime, *arguments]

    def run(self, **options):
        return self.broker.home.run(self.command("run", "-b", self.bundle, self.name), **options)

    def start(self):
        command = self.command("run", "-b", self.bundle, self.name)
        self.process = self.broker.home.start(command, stdin=subprocess.PIPE)
        assert self.read() == "ready"
        self.pid = self.broker.home.json(self.command("state", self.name))["pid"]
        return self

    def read(self):
        return self.process.stdout.readline().strip()

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.read()

    def plug_into(self, peer):
        """eth0 is 10.1.0.1, and the peer has 10.1.0.2."""
        peer.run(f"ip link add c0 up type veth peer name eth0 netns {self.pid}")
        peer.run("ip address add 10.1.0.2/24 dev c0")
        setup = "address add 10.1.0.1/24 dev eth0\nlink set eth0 up\n"
        execute(f"nsenter --target={self.pid} --net ip -batch -", stdin=setup)


@pytest.fixture
def new_container(broker, runtime, tmp_path, client):
    # Both runtimes refuse a host that seems to have no cgroups, as one with a fresh /sys does.
    broker.home.run("mount -t cgroup2 none /sys/fs/cgroup")
    made = []

    def make():
        made.append(Container(broker, runtime, tmp_path / f"bundle{len(made)}", client))
        return made[-1]

    yield make
    for container in made:
        broker.home.run(container.command("delete", "--force", container.name), check=False)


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
