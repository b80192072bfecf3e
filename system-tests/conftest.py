"""Fixtures for testing the built product with real tools. Every test has namespaces of its own."""

import platform
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Broker, Namespace, Veth, connect, wait_until
from harness.commands import execute


@pytest.fixture
def new_namespace() -> Iterator[Callable[[], Namespace]]:
    made: list[Namespace] = []

    def make() -> Namespace:
        made.append(Namespace())
        return made[-1]

    yield make
    for namespace in made:
        namespace.close()


@pytest.fixture
def host(new_namespace: Callable[[], Namespace]) -> Namespace:
    """Where the broker and its clients run."""
    return new_namespace()


@pytest.fixture
def peer(new_namespace: Callable[[], Namespace]) -> Namespace:
    return new_namespace()


@pytest.fixture
def veth(host: Namespace, peer: Namespace) -> Veth:
    """v0 (10.0.0.1) in `host` and v1 (10.0.0.2) in `peer`, with default offloads."""
    return connect(host, peer)


@pytest.fixture
def unstarted_broker(host: Namespace) -> Iterator[Broker]:
    broker = Broker(host)
    yield broker
    broker.close()


@pytest.fixture
def broker(unstarted_broker: Broker) -> Broker:
    unstarted_broker.serve()
    return unstarted_broker


@pytest.fixture
def serve_released(unstarted_broker: Broker, tmp_path: Path) -> Callable[[str, str], Broker]:
    """Starts a broker that has no compiler, with a store and a key from released/."""

    def serve(store: str, key: str) -> Broker:
        broker, released = unstarted_broker, ROOT / "system-tests/released"
        # The objects are signed for two possible CPUs, so that is what the namespace shows.
        (tmp_path / "possible").write_text("0-1\n")
        broker.home.run(f"mount --bind {tmp_path}/possible /sys/devices/system/cpu/possible")
        for name in "xdp-broker", "xdp-broker-dataplane":
            shutil.copy(BUILD / name, tmp_path)
        broker.process = broker.home.start(
            f"env XDP_BROKER_DIR={broker.directory} {tmp_path}/xdp-broker serve "
            f"--store {released}/{store} --trust {released}/{key}"
        )
        wait_until(broker.answers, "the broker", timeout=30)
        return broker

    return serve


@pytest.fixture
def compile_bpf(tmp_path: Path) -> Callable[..., Path]:
    """Compiles C, after examples/packet.h and a licence, and returns the object's path."""

    def compile_source(source: str, name: str = "program") -> Path:
        output = tmp_path / f"{name}.bpf.o"
        prelude = '#include "examples/packet.h"\nchar LICENSE[] SEC("license") = "GPL";\n'
        execute(
            f"clang-19 -target bpf -mcpu=v3 -O2 -g -I {ROOT} "
            f"-idirafter /usr/include/{platform.machine()}-linux-gnu -x c -c - -o {output}",
            stdin=prelude + source,
        )
        return output

    return compile_source
