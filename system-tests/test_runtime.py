"""xdp-broker-runtime in front of crun and runc, with configs such as containerd writes."""

# ruff: noqa: F811  # A test names its fixtures.
import json

import pytest
from containers import LOADER_CAPABILITIES, both_runtimes, client, new_container  # noqa: F401
from harness import BUILD, wait_until

DENIED = "Operation not permitted"
CRI = "io.kubernetes.cri."
HOSTS_BPFFS = {"destination": "/sys/fs/bpf", "source": "/sys/fs/bpf", "options": ["rbind"]}
CONFIG = """
keep_pins_seconds = 0

[[grant]]
container = "web"
interfaces = ["*"]
max_map_bytes = 1_000_000
max_ports = 1

[[grant]]
container = "narrow"
interfaces = ["*"]
max_queues = 0

[[grant]]
namespace = "edge"
pod = "firewall-*"
interfaces = ["*"]
"""


@pytest.fixture
def runtime():
    return "crun"


@pytest.fixture
def broker(unstarted_broker, tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)
    unstarted_broker.serve(f"--config {tmp_path}/c.toml")
    return unstarted_broker


@pytest.fixture
def make(new_container):
    def make(name="", command=("client",), capabilities=(), seccomp=None, **changes):
        plain = new_container().configure(command, capabilities, seccomp, patch=None)
        return plain.wrap(name, **changes)

    return make


@pytest.fixture
def pod(tmp_path):
    """A pod's annotations. Its sandbox's bundle lies beside those of its containers."""

    def annotations(namespace, name):
        (tmp_path / f"{namespace}.{name}").mkdir(exist_ok=True)
        fields = {"id": f"{namespace}.{name}", "namespace": namespace, "name": name}
        return {f"{CRI}sandbox-{key}": value for key, value in fields.items()}

    return annotations


def pins_of(make, **changes):
    return make(command=["busybox", "ls", "/sys/fs/bpf"], **changes).run().stdout.split()


def pin_counter(container):
    assert (container.ask("attach lo"), container.ask("pin /sys/fs/bpf/counter")) == ("ok", "ok")


@both_runtimes
def test_a_container_and_a_process_added_to_it_are_one_tenant(broker, make):
    web = make("web").start()
    pin_counter(web)
    assert web.ask("storm") == "ok"
    broker.restart("broker")
    script = "echo list | client; busybox ls /sys/fs/bpf"
    added = broker.home.run(web.command("exec", "web", "sh", "-c", script))
    assert added.stdout.split() == ["ready", "2", "counter"]


@both_runtimes
@pytest.mark.parametrize("default", ["SCMP_ACT_ALLOW", "SCMP_ACT_LOG"])
def test_a_profile_denies_what_it_did_but_for_a_grants_bpf(make, default):
    denied = {"names": ["readlink", "bpf"], "action": "SCMP_ACT_ERRNO", "errnoRet": 31}
    seccomp = {"defaultAction": default, "syscalls": [denied]}
    command = ["sh", "-c", "echo map 1 | client; busybox readlink -v /bin/sh"]
    for name, answer in ("web", "ok"), ("other", "Too many links"):
        container = make(name, command, LOADER_CAPABILITIES, seccomp)
        for _ in range(2):  # The second run reads the config that the first has changed.
            done = container.run(check=False)
            assert done.stdout == f"ready\n{answer}\n"
            assert "Too many links" in done.stderr


def test_only_its_own_capabilities_take_a_containers_program_into_the_kernel(make):
    denying = {
        "defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [{"names": ["bpf"], "action": "SCMP_ACT_ERRNO"}],
    }
    for name, capabilities, seccomp, answer in (
        ("web", [], None, DENIED),
        ("narrow", LOADER_CAPABILITIES, denying, DENIED),
        ("other", LOADER_CAPABILITIES, None, "ok"),
    ):
        assert make(name, ["client"], capabilities, seccomp).start().ask("filter") == answer


def test_no_name_annotation_or_profile_gives_a_pod_anothers_grant(broker, make, pod, new_container):
    owner = make(annotations=pod("edge", "firewall-1"), mounts=[HOSTS_BPFFS]).start()
    pin_counter(owner)
    [secret] = broker.status()["maps"]
    profile = json.loads(broker.cli("seccomp-profile --name web").stdout)
    forged = pod("edge", "firewall-1")
    for changes in (
        {"annotations": pod("other", "firewall-1")},
        {"annotations": pod("edge", "firewal")},
        {"annotations": pod("other", "web"), "seccomp": profile},
        {"annotations": forged | {f"{CRI}sandbox-name": "firewall-*"}},
        # Under Podman and CRI-O, which say so, an image or a pod can set the rest.
        {"annotations": forged | {"io.container.manager": "cri-o"}},
    ):
        other = make(mounts=[HOSTS_BPFFS], **changes).start()
        assert (other.ask("map 1"), other.ask(f"open {secret['id']}")) == (DENIED, DENIED)
        assert pins_of(make, mounts=[HOSTS_BPFFS], **changes) == []

    # The same profile with no runtime of ours.
    plain = new_container().configure(["client"], [], profile, patch=None)
    config = json.loads(plain.path.read_text()) | {"annotations": pod("other", "web")}
    plain.path.write_text(json.dumps(config))
    assert plain.start().ask("map 1") == DENIED


def test_a_pods_containers_share_pins_until_it_is_removed(broker, make, pod, tmp_path):
    first = make(annotations=pod("edge", "firewall-1")).start()
    pin_counter(first)
    first.stop()
    broker.restart("broker")
    assert pins_of(make, annotations=pod("edge", "firewall-1")) == ["counter"]
    assert pins_of(make, annotations=pod("edge", "firewall-2")) == []
    (tmp_path / "edge.firewall-1").rmdir()
    wait_until(lambda: not broker.status()["maps"], "its map to go")


@pytest.mark.parametrize("source", ["/sys/fs/bpf", "/sys"])
def test_the_hosts_pins_go_to_a_pods_replacement(broker, make, pod, tmp_path, source):
    mounts = [HOSTS_BPFFS | {"source": source, "destination": source}]
    first = make(annotations=pod("edge", "firewall-1"), mounts=mounts).start()
    pin_counter(first)
    (tmp_path / "edge.firewall-1").rmdir()
    assert pins_of(make, annotations=pod("edge", "firewall-2"), mounts=mounts) == ["counter"]
    assert "counter" not in broker.home.run("ls /sys/fs/bpf").stdout
    first.stop()
    (tmp_path / "edge.firewall-2").rmdir()
    wait_until(lambda: not broker.status()["maps"], "its map to go")


def test_ports_queues_and_mapped_memory_count(make, peer):
    assert make("narrow").start().ask("attach lo") == "Disk quota exceeded"
    web = make("web").start()
    web.plug_into(peer)
    assert (web.ask("attach eth0"), web.ask("attach lo")) == ("ok", "Disk quota exceeded")
    assert (web.ask("mapped 100000"), web.ask("map 100000")) == ("ok", "Cannot allocate memory")
    assert (web.ask("unmap"), web.ask("map 100000")) == ("ok", "ok")


def test_a_container_can_ask_for_exact_procfs(make):
    command = ["busybox", "grep", "/sys/fs/bpf", "/proc/mounts"]
    process = {"env": ["PATH=/bin", "XDP_BROKER_EXACT_PROCFS=1"]}
    assert make(command=command, process=process).run().stdout.split()[2] == "bpf"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "it is no OCI config"),
        ("[" * 100_000, "config.json: it "),
        ('{"mounts": 1}', "it is no OCI config"),
        ('{"linux": {"seccomp": {"defaultAction": "SCMP_ACT_TRACE"}}}', "SCMP_ACT_TRACE"),
        ('{"linux": {"seccomp": {"defaultAction": "", "listenerPath": "/a"}}}', "one agent"),
    ],
    ids=["cut off", "deep", "wrong type", "tracer", "another agent"],
)
def test_a_config_that_cannot_work_is_refused_and_left_alone(broker, tmp_path, text, cause):
    (tmp_path / "config.json").write_text(text)
    flags = f"--broker-dir {broker.directory} --log {tmp_path}/log"
    done = broker.home.run(
        f"{BUILD}/xdp-broker-runtime {flags} create -b {tmp_path} a", check=False
    )
    assert done.returncode == 1
    assert cause in done.stderr
    assert cause in json.loads((tmp_path / "log").read_text())["msg"]
    assert (tmp_path / "config.json").read_text() == text
