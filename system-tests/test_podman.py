"""Real Podman with xdp-broker-runtime, and Debian's xdp-filter in its containers."""

import socket

import pytest
from engines import BLOCKED, Datagrams, firewall_script, make_filter_root
from harness import BUILD, ROOT, connect, wait_until
from harness.commands import words

GRANT = '[[grant]]\ncontainer = "firewall"\ninterfaces = ["v0"]\nperfmon = true\n'
POWERLESS = "--name firewall --cap-drop all"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_filter_root(tmp_path_factory.mktemp("root"))


class Podman:
    def __init__(self, broker, root):
        self.broker, self.root = broker, root
        # Podman then leaves nothing on the machine.
        for path in "/sys/fs/cgroup", "/var/lib", "/run", "/dev/shm":
            broker.home.run(f"mount -t tmpfs tmpfs {path}")

    def __call__(self, arguments, *more, **options):
        return self.broker.home.run(
            [
                *words(f"env CONTAINERS_CONF={ROOT}/packaging/podman.conf"),
                "PODMAN_IGNORE_CGROUPSV1_WARNING=1",
                *words("podman --storage-driver vfs --cgroup-manager cgroupfs"),
                *words(f"--events-backend none --runtime {BUILD}/xdp-broker-runtime"),
                *words(f"--runtime-flag broker-dir={self.broker.directory} {arguments}"),
                *more,
            ],
            **options,
        )

    def run(self, flags, script, network="none", **options):
        flags += f" --cgroups disabled --network {network} --log-driver k8s-file"
        flags += " --ulimit nofile=4096:4096 --ulimit nproc=4096:4096"
        return self(f"run {flags} --rootfs {self.root} sh -ec", script, **options)

    def await_output(self, *lines):
        def has_said():
            logs = self("logs --latest")
            assert not logs.stderr
            return tuple(logs.stdout.split()) == lines

        wait_until(has_said, f"{lines}", timeout=30)


@pytest.fixture
def podman(unstarted_broker, root, tmp_path):
    (tmp_path / "c.toml").write_text(GRANT)
    made = Podman(unstarted_broker, root)
    unstarted_broker.serve(f"--config {tmp_path}/c.toml")
    yield made
    made("rm --all --force --time 0")


@pytest.mark.parametrize("flags", [POWERLESS, "--privileged"], ids=["granted", "privileged"])
def test_xdp_filter_filters_through_its_containers_restart(podman, new_namespace, peer, flags):
    broker, pod = podman.broker, new_namespace()
    veth = connect(pod, peer)
    podman.run(f"--detach {flags}", firewall_script("v0"), network=f"ns:{pod.path}")
    podman.await_output("loaded")

    sockets = [side.socket(socket.AF_INET, socket.SOCK_DGRAM) for side in (peer, pod, pod)]
    with Datagrams(veth.address, *sockets) as traffic:
        podman("stop --latest")
        wait_until(lambda: not broker.status()["clients"], "its session to end")
        broker.cli("restart")
        traffic.await_more()
        podman("start --latest")
        podman.await_output("loaded", "found")
    assert (traffic.leaked, traffic.passed) == (0, traffic.sent)
    [port] = broker.status()["ports"]
    assert port["counters"]["verdicts"]["drop"] > 0

    # Also on the kernel, it ends with an error at the first feature that was not loaded.
    status = podman("exec --latest xdp-filter status", check=False).stdout
    assert [str(BLOCKED), "dst,udp", str(traffic.sent)] in map(str.split, status.splitlines())
    podman("exec --latest xdp-filter unload v0")
    assert broker.status()["ports"] == []


def test_a_containers_pins_are_its_own_and_go_with_it(podman, new_namespace, peer, tmp_path):
    broker, pod = podman.broker, new_namespace()
    connect(pod, peer)
    podman.run(POWERLESS, "xdp-filter load v0", network=f"ns:{pod.path}")

    # An image can bring annotations, labels and variables, and a pod can choose its profile.
    profile = tmp_path / "profile.json"
    profile.write_text(broker.cli("seccomp-profile --name firewall").stdout)
    claims = f"--hostname firewall --label name=firewall --security-opt seccomp={profile}"
    for key in "io.kubernetes.cri.sandbox-name", "io.kubernetes.cri-o.Name", "io.container.manager":
        claims += f" --annotation {key}=firewall"
    script = "ls /sys/fs/bpf; xdp-filter load lo"
    done = podman.run(f"--name other --cap-drop all {claims}", script, check=False)
    assert (done.returncode, done.stdout) == (255, "")
    assert "Operation not permitted" in done.stderr
    assert {each["container"] for each in broker.status()["maps"]} == {"firewall"}

    pod.run("ip link delete v0")
    assert broker.status()["maps"]
    podman("rm firewall")
    wait_until(lambda: not broker.status()["maps"], "its maps to go")
    assert list((broker.directory / "mounts").iterdir()) == []


def test_no_container_starts_without_the_broker(unstarted_broker, root):
    done = Podman(unstarted_broker, root).run("--rm --privileged", "echo started", check=False)
    assert done.returncode != 0
    assert done.stdout == ""
    assert f"cannot reach the broker in {unstarted_broker.directory}: none runs" in done.stderr
