"""Fixtures for containers under crun and runc, with a root file system made from busybox-static."""

import json
import shutil
import subprocess
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import pytest
from harness import BUILD, Broker, Namespace
from harness.commands import Finished, execute

both_runtimes = pytest.mark.parametrize("runtime", ["crun", "runc"])
LOADER_CAPABILITIES = ["CAP_BPF", "CAP_NET_ADMIN", "CAP_PERFMON"]


@pytest.fixture(scope="module")
def client(tmp_path_factory: pytest.TempPathFactory) -> Path:
    output = tmp_path_factory.mktemp("client") / "client"
    execute(["clang-19", "-static", Path(__file__).with_name("container_client.c"), "-o", output])
    return output


class Container:
    def __init__(self, broker: Broker, runtime: str, bundle: Path, client: Path) -> None:
        self.broker, self.bundle = broker, bundle
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.runtime: list[object] = [runtime, "--root", bundle / "state"]
        if runtime == "crun":
            self.runtime.append("--cgroup-manager=disabled")
        (bundle / "rootfs/bin").mkdir(parents=True)
        shutil.copy("/bin/busybox", bundle / "rootfs/bin")
        (bundle / "rootfs/bin/sh").symlink_to("busybox")
        shutil.copy(client, bundle / "rootfs/bin")
        execute([runtime, "spec", "--bundle", bundle])
        self.path = bundle / "config.json"

    def configure(
        self,
        arguments: Sequence[str],
        capabilities: Sequence[str] = LOADER_CAPABILITIES,
        seccomp: Any = None,
        patch: str | None = "",
    ) -> Self:
        """`patch` holds the options of oci-patch; None leaves the bundle unpatched."""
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

    def wrap(self, name: str = "", **changes: Any) -> Self:
        """Puts xdp-broker-runtime in front of the runtime, and adds to the config's parts."""
        ours = [f"--broker-dir={self.broker.directory}", f"--real-runtime={self.runtime[0]}"]
        self.runtime[:1] = [BUILD / "xdp-broker-runtime", *ours]
        self.name = name or self.name
        config = json.loads(self.path.read_text())
        for key, more in changes.items():
            old = config.get(key, type(more)())
            config[key] = old + more if isinstance(more, list) else old | more
        self.path.write_text(json.dumps(config))
        return self

    def stop(self) -> None:
        self.process.communicate(timeout=30)

    def command(self, *arguments: object) -> list[object]:
        return [*self.runtime, *arguments]

    def run(self, **options: Any) -> Finished:
        return self.broker.home.run(self.command("run", "-b", self.bundle, self.name), **options)

    def start(self) -> Self:
        command = self.command("run", "-b", self.bundle, self.name)
        self.process = self.broker.home.start(command, stdin=subprocess.PIPE)
        assert self.read() == "ready"
        self.pid = self.broker.home.json(self.command("state", self.name))["pid"]
        return self

    def read(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        return line.strip()

    def ask(self, line: str) -> str:
        print(line, file=self.process.stdin, flush=True)
        return self.read()

    def plug_into(self, peer: Namespace, index: int = 10) -> None:
        """eth0 is 10.1.0.1, and the peer's c0 is 10.1.0.2."""
        peer.run(
            f"ip link add c0 index 99 up type veth peer name eth0 index {index} netns {self.pid}"
        )
        peer.run("ip address add 10.1.0.2/24 dev c0")
        setup = "address add 10.1.0.1/24 dev eth0\nlink set eth0 up\n"
        execute(f"nsenter --target={self.pid} --net ip -batch -", stdin=setup)


@pytest.fixture
def new_container(
    broker: Broker, runtime: str, tmp_path: Path, client: Path
) -> Iterator[Callable[[], Container]]:
    # Both runtimes refuse a host that seems to have no cgroups, as one with a fresh /sys does.
    broker.home.run("mount -t cgroup2 none /sys/fs/cgroup")
    made: list[Container] = []

    def make() -> Container:
        made.append(Container(broker, runtime, tmp_path / f"bundle{len(made)}", client))
        return made[-1]

    yield make
    for container in made:
        broker.home.run(container.command("delete", "--force", container.name), check=False)
