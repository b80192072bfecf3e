"""What a container may do: its own capabilities, a grant, and nothing of another's."""

# ruff: noqa: F811  # A test names its fixtures.
import os
import signal

import pytest
from containers import (  # noqa: F401
    LOADER_CAPABILITIES,
    both_runtimes,
    client,
    new_container,
)
from harness import wait_until

DENIED = "Operation not permitted"
GRANT = """
[[grant]]
container = "web"
interfaces = ["eth0"]
max_map_bytes = 1_000_000
max_objects = 8
"""


@pytest.fixture
def runtime():
    return "crun"


@pytest.fixture
def broker(unstarted_broker, tmp_path):
    (tmp_path / "c.toml").write_text(GRANT)
    unstarted_broker.serve(f"--config {tmp_path}/c.toml")
    return unstarted_broker


def start_powerless(new_container, name):
    return new_container().configure(["client"], capabilities=[], patch=f"--name {name}").start()


@both_runtimes
def test_a_grant_works_for_its_container_on_its_interface_only(broker, new_container, peer):
    assert start_powerless(new_container, "other").ask("map 1") == DENIED
    web = start_powerless(new_container, "web")
    web.plug_into(peer)
    assert web.ask("attach lo") == DENIED
    assert web.ask("attach eth0") == "ok"
    assert peer.ping("10.1.0.1")
    assert int(web.ask("count")) > 0
    assert {program["container"] for program in broker.status()["programs"]} == {"web"}


def test_quotas_hold_across_a_restart(broker, new_container):
    web = start_powerless(new_container, "web")
    assert web.ask("map 100000") == "ok"
    os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)
    assert broker.answers()
    assert web.ask("map 100000") == "Cannot allocate memory"
    assert [web.ask("map 1") for _ in range(8)] == ["ok"] * 7 + ["Disk quota exceeded"]


def test_sighup_withdraws_a_grant_for_good(broker, new_container, tmp_path):
    web = start_powerless(new_container, "web")
    assert web.ask("map 1") == "ok"
    (tmp_path / "c.toml").write_text("")
    broker.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "the new settings are in force" in broker.log(), "the reload")
    assert web.ask("attach lo") == DENIED
    os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)
    assert broker.answers()
    assert web.ask("attach lo") == DENIED
    assert broker.status()["programs"] == []


def test_a_tenant_cannot_list_or_open_anothers_maps(broker, new_container):
    capabilities = [*LOADER_CAPABILITIES, "CAP_SYS_ADMIN"]
    owner, other = (new_container().configure(["client"], capabilities).start() for _ in range(2))
    assert owner.ask("map 1") == "ok"
    [secret] = broker.status()["maps"]
    assert (owner.ask("list"), owner.ask(f"open {secret['id']}")) == ("1", "ok")
    assert (other.ask("list"), other.ask(f"open {secret['id']}")) == (
        "0",
        "No such file or directory",
    )
