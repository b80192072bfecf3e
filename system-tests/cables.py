"""The NICs of `scripts/vm-test --cable`, for tests that run in such a guest."""

import contextlib
import json
import os
from collections.abc import Iterator

import pytest
from harness import Namespace
from harness.commands import execute

needs_cables = pytest.mark.skipif("TEST_CABLES" not in os.environ, reason="run scripts/vm-test-nic")


def name_of(nic: str) -> str:
    return str(json.loads(execute(f"ip -j link show {nic}").stdout)[0]["ifname"])


@contextlib.contextmanager
def plugged(nic: str, where: Namespace, name: str, address: str) -> Iterator[None]:
    """`nic` is an alternative name, such as cable0-near."""
    before = name_of(nic)
    execute(f"ip link set {nic} netns {where.pid} name {name}")
    where.run(f"sysctl net.ipv6.conf.{name}.router_solicitations=0")
    where.run("ip -batch -", stdin=f"address add {address}/24 dev {name}\nlink set {name} up\n")
    try:
        yield
    finally:
        where.run(f"ip link set {nic} netns 1 name {before} mtu 1500")
