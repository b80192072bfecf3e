"""What a container may do: its own capabilities, a grant, and nothing of another's."""

# ruff: noqa: F811  # A test names its fixtures.
import os
import select
import signal

import pytest
from containers import (  # noqa: F401
    LOADER_CAPABILITIES,
    both_runtimes,
    client,
    new_container,
)
from harness import wait_until
from traffic import frame_socket, numbered_frame

DENIED = "Operation not permitted"
GRANT = """
[[grant]]
container = "web"
interfaces = ["eth0"]
max_map_bytes = 1_000_000
max_objects = 8

[[grant]]
container = "trusted"
interfaces = ["*"]
perfmon = true

[[grant]]
container = "idle"
interfaces = ["*"]
max_compile_seconds_per_minute = 0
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
    assert web.ask("links") == "1"
    assert peer.ping("10.1.0.1")
    assert int(web.ask("count")) > 0
    assert {program["container"] for program in broker.status()["programs"]} == {"web"}


def test_a_grant_limits_redirects_and_pointer_leaks(new_container, peer):
    web, trusted = (start_powerless(new_container, name) for name in ("web", "trusted"))
    web.plug_into(peer)
    assert (web.ask("devmap eth0"), web.ask("devmap lo")) == ("ok", DENIED)
    assert (web.ask("redirect 1"), web.ask("attach eth0")) == ("ok", DENIED)
    assert (web.ask("leak"), trusted.ask("leak")) == ("Permission denied", "ok")


@both_runtimes
@pytest.mark.parametrize(("target", "arrives"), [(10, True), (20, False)], ids=["own", "anothers"])
def test_a_tenant_redirects_only_in_its_namespace(new_container, new_namespace, target, arrives):
    sender, other = (start_powerless(new_container, name) for name in ("trusted", "web"))
    peers = new_namespace(), new_namespace()
    sender.plug_into(peers[0], index=10)
    other.plug_into(peers[1], index=20)
    assert other.ask("attach eth0") == "ok"
    assert (sender.ask(f"redirect {target}"), sender.ask("attach eth0")) == ("ok", "ok")
    with frame_socket(peers[0], "c0") as own, frame_socket(peers[1], "c0") as anothers:
        for number in range(1, 4):
            own.send(numbered_frame(number))
            wait_until(lambda sent=number: int(sender.ask("count")) >= sent, "the frame")
        assert peers[1].ping("10.1.0.1")  # The worker has been round every port since.
        assert select.select([own, anothers], [], [], 0)[0] == ([own] if arrives else [])


def test_compile_time_and_btf_are_limited(new_container):
    idle = start_powerless(new_container, "idle")
    assert idle.ask("attach lo") == "Disk quota exceeded"
    assert idle.ask("links") == "0"
    assert [idle.ask("btf") for _ in range(18)] == ["ok"] * 17 + ["Cannot allocate memory"]


def test_quotas_hold_across_a_restart(broker, new_container):
    web = start_powerless(new_container, "web")
    assert web.ask("map 100000") == "ok"
    os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)
    assert broker.answers()
    assert web.ask("map 100000") == "Cannot allocate memory"
    broker.cli("restart")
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


@both_runtimes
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
