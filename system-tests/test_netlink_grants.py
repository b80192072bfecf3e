"""Debian's ip in a container that has no capabilities, but a grant."""

# ruff: noqa: F811  # A test names its fixtures.
import re
import shutil

import pytest
from containers import both_runtimes, client, new_container  # noqa: F401
from harness import example, wait_until
from harness.commands import execute

# Answers each command with "ok", or with the last line of its complaint.
SHELL = """
echo ready
while read -r line; do
  if said=$($line 2>&1); then echo ok; else echo "$said" | busybox tail -n 1; fi
done
"""


@pytest.fixture
def broker(unstarted_broker, tmp_path):
    (tmp_path / "c.toml").write_text('[[grant]]\ncontainer = "web"\ninterfaces = ["eth0"]\n')
    unstarted_broker.serve(f"--config {tmp_path}/c.toml")
    return unstarted_broker


def start_with_ip(container, name):
    root = container.bundle / "rootfs"
    ip = shutil.which("ip")
    execute(["cp", "--parents", "-L", *re.findall(r"/\S+", execute(["ldd", ip]).stdout), root])
    shutil.copy(ip, root / "bin/ip")
    shutil.copy(example("drop"), root / "drop.o")
    return container.configure(["sh", "-c", SHELL], capabilities=[], patch=f"--name {name}").start()


@both_runtimes
def test_a_grant_lets_ip_change_only_xdp_on_a_listed_interface(broker, new_container, peer):
    other = start_with_ip(new_container(), "other")
    assert "not permitted" in other.ask("/bin/ip link set dev lo xdp off")

    web = start_with_ip(new_container(), "web")
    web.plug_into(peer)
    assert "does not list interface 'lo'" in web.ask("/bin/ip link set dev lo xdp off")
    assert "no change" in web.ask("/bin/ip link set dev eth0 mtu 1300 xdp off")
    assert "not permitted" in web.ask("/bin/ip link set dev eth0 mtu 1300")
    assert web.ask("/bin/ip link set dev eth0 xdp obj /drop.o sec xdp") == "ok"
    assert not peer.ping("10.1.0.1", timeout=1)
    assert web.ask("/bin/ip link set dev eth0 xdp off") == "ok"
    assert peer.ping("10.1.0.1")

    # As the host's administrator, in the container's network namespace.
    broker.run(f"nsenter -t {web.pid} -n ip link set dev eth0 xdp obj {example('drop')} sec xdp")
    assert "another's program" in web.ask("/bin/ip link set dev eth0 xdp off")
    assert "another's" in web.ask("/bin/ip -force link set dev eth0 xdp obj /drop.o sec xdp")

    web.process.stdin.close()
    wait_until(lambda: "c0" not in peer.run("ip link").stdout, "its namespace to go", timeout=30)
    wait_until(lambda: not any(broker.status()[kind] for kind in ("ports", "programs")), "quiet")
