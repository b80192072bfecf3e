"""A kubelet with containerd, and dockerd, in the guest of scripts/vm-test-engines.

The tests share one node and its broker, which is the DaemonSet's, and run in order.
"""

import json
import os
import shutil
import signal
import socket
import ssl
import time
import urllib.request
from pathlib import Path

import pytest
from engines import BLOCKED, Datagrams, firewall_script
from harness import BUILD, ROOT, wait_until
from harness.commands import execute
from harness.network import entered

pytestmark = pytest.mark.skipif("TEST_CLUSTER" not in os.environ, reason="needs the guest")

CLUSTER, ENGINES, KUBERNETES = (
    Path(os.environ.get(f"TEST_{name}", "")) for name in ("CLUSTER", "ENGINES", "KUBERNETES")
)
MANIFESTS = ROOT / "packaging/kubernetes"
IMAGE = "localhost/xdp-filter:latest"
RUNTIME = "/var/lib/xdp-broker/xdp-broker-runtime"
POWERLESS = {"capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}

CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{IMAGE}"
  cni.bin_dir = "{ENGINES}/usr/lib/cni"
"""
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.9.0.0/24"}}],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "enableServer": False,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "runtimeRequestTimeout": "10m",
    "resolvConf": "",
}


def write(path, contents):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(contents if isinstance(contents, str) else json.dumps(contents))


def eventually(condition, what):
    """Asks seldom, since the guest is slow."""
    return wait_until(lambda: condition() or time.sleep(1), what, timeout=30)


def kubectl(arguments):
    execute(f"{KUBERNETES}/kubectl --kubeconfig {CLUSTER}/guest.conf {arguments}")


def api(path, method="GET", body=None):
    token = (CLUSTER / "tokens").read_text().split(",")[0]
    request = urllib.request.Request(
        f"https://10.0.2.2:6443/api/v1/{path}",
        json.dumps(body).encode() if body else None,
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        method=method,
    )
    with urllib.request.urlopen(request, context=ssl._create_unverified_context()) as answer:
        return json.load(answer)


def pods(namespace):
    return {pod["metadata"]["name"]: pod for pod in api(f"namespaces/{namespace}/pods")["items"]}


def status():
    return json.loads(execute(f"{BUILD}/xdp-broker status --json").stdout)


def await_broker_other_than(old):
    def only_ready_one():
        found = pods("kube-system")
        states = [each for pod in found.values() for each in pod["status"].get("conditions", [])]
        is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in states)
        return len(found) == 1 and old not in found and is_ready and next(iter(found))

    return eventually(only_ready_one, "the DaemonSet's pod")


def udp_socket(namespace="/proc/self/ns/net"):
    with entered(namespace):
        made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    made.settimeout(60)
    return made


def add_wire(number):
    """The node gets an interface wireN. Returns what makes traffic for it."""
    name, subnet = f"wire{number}", f"10.8.{number}"
    execute(f"ip netns add {name}")
    execute(f"ip link add {name} up type veth peer name far netns {name}")
    execute(f"ip address add {subnet}.1/24 dev {name}")
    execute(f"ip -n {name} -batch -", stdin=f"address add {subnet}.2/24 dev far\nlink set far up\n")
    far = f"/run/netns/{name}"
    return lambda: Datagrams(f"{subnet}.1", udp_socket(far), udp_socket(), udp_socket())


class Pod:
    def __init__(self, namespace, name, script, security, mounts=(), annotations=None, **spec):
        self.namespace, self.name = namespace, name
        container = {
            "name": "main",
            "image": IMAGE,
            "imagePullPolicy": "Never",
            "command": ["sh", "-ec", script],
            "env": [{"name": "TEST_POD", "value": f"{namespace}/{name}"}],
            "securityContext": security,
            "volumeMounts": mounts,
        }
        spec = {"runtimeClassName": "xdp-broker", "containers": [container], **spec}
        metadata = {"name": name, "annotations": annotations}
        api(f"namespaces/{namespace}/pods", "POST", {"metadata": metadata, "spec": spec})

    def output(self):
        logs = sorted(Path("/var/log/pods").glob(f"{self.namespace}_{self.name}_*/main/*.log"))
        return "".join(log.read_text() for log in logs)

    def await_output(self, text):
        eventually(lambda: text in self.output(), f"{self.name} to say {text}")

    def shell(self):
        marker = f"TEST_POD={self.namespace}/{self.name}\0".encode()
        for process in Path("/proc").glob("[0-9]*"):
            try:
                is_first = "\t1\nNSpgid" in (process / "status").read_text()
                if is_first and marker in (process / "environ").read_bytes():
                    return int(process.name)
            except OSError:
                continue
        raise AssertionError(f"{self.name} does not run")

    def traffic(self):
        inside = f"/proc/{self.shell()}/ns/net"
        address = eventually(
            lambda: pods(self.namespace)[self.name]["status"].get("podIP"), "its address"
        )
        return Datagrams(address, udp_socket(), udp_socket(inside), udp_socket(inside))

    def delete(self):
        api(f"namespaces/{self.namespace}/pods/{self.name}", "DELETE")
        eventually(lambda: self.name not in pods(self.namespace), f"{self.name} to go")


@pytest.fixture(autouse=True)
def logs():
    """pytest shows them if the test has failed."""
    yield
    for log in Path("/var/log/pods").glob("*/*/*.log"):
        print(f"---- {log}\n{log.read_text()[-3000:]}")
    for event in api("events")["items"][-40:]:
        print(event["involvedObject"]["name"], event["message"])
    print(execute("journalctl --no-pager -n 30 -o cat -u kubelet -u dockerd").stdout)


@pytest.fixture(scope="module", autouse=True)
def node(tmp_path_factory):
    assert "with-systemd" in Path("/proc/cmdline").read_text().split(), "only in the guest"
    execute("modprobe -a virtio_net veth")
    setup = "link set eth0 up\naddress add 10.0.2.15/24 dev eth0\nroute add default via 10.0.2.2\n"
    execute("ip -batch -", stdin=setup)
    for name in "containerd", "kubelet", "docker", "containers":
        execute(f"mount --mkdir -t tmpfs tmpfs /var/lib/{name}")
    for file in (ENGINES / "usr/bin").iterdir():
        Path("/usr/bin", file.name).unlink(missing_ok=True)
        Path("/usr/bin", file.name).symlink_to(file)
    shutil.copy(ENGINES / "lib/systemd/system/containerd.service", "/run/systemd/system")
    write("/etc/containerd/config.toml", CONTAINERD)
    shutil.rmtree("/etc/cni", ignore_errors=True)
    write("/etc/cni/net.d/pods.conflist", NETWORK)
    write("/etc/kubelet.json", KUBELET)
    execute("systemctl start containerd")
    for name in "xdp-filter", "xdp-broker":
        execute(f"ctr --namespace k8s.io images import {CLUSTER}/{name}.tar")
    execute(
        f"systemd-run --unit kubelet {KUBERNETES}/kubelet --config /etc/kubelet.json "
        f"--kubeconfig {CLUSTER}/guest.conf --hostname-override node --node-ip 10.0.2.15"
    )


@pytest.fixture(scope="module")
def firewall():
    pod = Pod("xdp-example", "firewall-1", firewall_script("eth0"), POWERLESS)
    pod.await_output("loaded")
    return pod


def test_one_apply_installs_all_that_the_example_needs():
    kubectl(f"apply -k {MANIFESTS}")
    await_broker_other_than(None)
    kubectl(f"apply -f {MANIFESTS}/pod.yaml")
    eventually(lambda: status()["ports"], "the example's port")
    assert [each["container"] for each in status()["programs"]] == ["pod:xdp-example/firewall*"]
    api("namespaces/xdp-example/pods/firewall-example?gracePeriodSeconds=1", "DELETE")
    eventually(lambda: not status()["programs"], "its program to go")


def test_a_restart_of_the_container_lets_nothing_through(firewall):
    with firewall.traffic() as traffic:
        os.kill(firewall.shell(), signal.SIGKILL)
        firewall.await_output("found")
    assert (traffic.leaked, traffic.passed) == (0, traffic.sent)


@pytest.mark.parametrize("cause", ["a new grant", "deletion"])
def test_traffic_and_clients_go_on_while_the_brokers_pod_is_replaced(firewall, tmp_path, cause):
    [old], shell = pods("kube-system"), firewall.shell()
    with firewall.traffic() as traffic:
        if cause == "deletion":
            api(f"namespaces/kube-system/pods/{old}", "DELETE")
        else:
            shutil.copytree(MANIFESTS, tmp_path / "changed")
            with open(tmp_path / "changed/xdp-broker.toml", "a") as config:
                config.write('[[grant]]\ncontainer = "web"\ninterfaces = ["wire1", "wire2"]\n')
                config.write("perfmon = true\n")
            kubectl(f"apply -k {tmp_path}/changed")
        await_broker_other_than(old)
    assert (traffic.leaked, traffic.passed) == (0, traffic.sent)
    reports = firewall.output().count(f" {BLOCKED} ")
    os.kill(shell, signal.SIGUSR1)
    eventually(lambda: firewall.output().count(f" {BLOCKED} ") > reports, "its report")


def test_a_privileged_pods_replacement_finds_the_hosts_pins():
    new_traffic = add_wire(0)

    def start(name):
        return Pod(
            "default",
            name,
            firewall_script("wire0"),
            {"privileged": True},
            mounts=[{"name": "bpf", "mountPath": "/sys/fs/bpf"}],
            volumes=[{"name": "bpf", "hostPath": {"path": "/sys/fs/bpf"}}],
            hostNetwork=True,
        )

    first = start("agent-a")
    first.await_output("loaded")
    assert "wire0" in [port["name"] for port in status()["ports"]]
    with new_traffic() as traffic:
        first.delete()
        start("agent-b").await_output("found")
    assert (traffic.leaked, traffic.passed) == (0, traffic.sent)
    assert list(Path("/sys/fs/bpf").iterdir()) == []


@pytest.mark.parametrize("way", ["runtime", "profile"])
def test_a_pod_gets_nothing_by_anothers_name(firewall, way):
    security, spec = dict(POWERLESS), {}
    if way == "profile":
        profile = execute(f"{BUILD}/xdp-broker seccomp-profile --name web").stdout
        write("/var/lib/kubelet/seccomp/web.json", profile)
        security["seccompProfile"] = {"type": "Localhost", "localhostProfile": "web.json"}
        spec["runtimeClassName"] = None
    script = "echo pins: $(ls /sys/fs/bpf).; xdp-filter load eth0 || echo refused; sleep 100000"
    claims = {"io.kubernetes.cri.sandbox-namespace": "xdp-example"}
    pod = Pod("default", f"firewall-{way}", script, security, annotations=claims, **spec)
    pod.await_output("refused")
    assert "pins: ." in pod.output()
    assert "Operation not permitted" in pod.output()
    assert f"pod:default/firewall-{way}" in [each["container"] for each in status()["clients"]]


def start_docker():
    runtimes = {"xdp-broker": {"path": RUNTIME}}
    write("/etc/docker/daemon.json", {"runtimes": runtimes, "iptables": False, "bridge": "none"})
    execute(f"systemd-run --unit dockerd --service-type notify {ENGINES}/usr/sbin/dockerd")
    return "/usr/bin/docker", "--runtime xdp-broker"


def start_podman():
    """Here it has cgroups, for which crun needs the kernel's bpf()."""
    return f"podman --cgroup-manager cgroupfs --runtime {RUNTIME}", "--log-driver k8s-file"


@pytest.mark.parametrize(("start", "wire"), [(start_docker, 1), (start_podman, 2)])
def test_an_engine_restarts_a_container_that_has_a_grant(start, wire):
    execute("systemctl stop kubelet", check=False)
    (engine, flags), new_traffic = start(), add_wire(wire)
    execute(f"{engine} load --input {CLUSTER}/xdp-filter.tar")
    run = f"{engine} run --detach {flags} --name web --cap-drop all --network host {IMAGE} sh -ec"
    execute([*run.split(), firewall_script(f"wire{wire}")])
    eventually(lambda: "loaded" in execute(f"{engine} logs web").stdout, "the filter")
    with new_traffic() as traffic:
        execute(f"{engine} restart web")
        eventually(lambda: "found" in execute(f"{engine} logs web").stdout, "its pins")
    assert (traffic.leaked, traffic.passed) == (0, traffic.sent)
    execute(f"{engine} exec web xdp-filter unload wire{wire}")
    execute(f"{engine} rm --force web")
    eventually(lambda: "web" not in [each["container"] for each in status()["maps"]], "its maps")
