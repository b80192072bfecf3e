"""`serve --take-over`, as the pods of a DaemonSet use it."""

import os
import signal

import pytest
from harness import BUILD, wait_until
from harness.commands import replace_executable
from survivors import Client, furnish, steady_traffic, view


@pytest.fixture
def broker(unstarted_broker, veth, tmp_path):
    unstarted_broker.serve(f"--take-over --ready-file {tmp_path}/first")
    wait_until((tmp_path / "first").exists, "readiness")
    furnish(unstarted_broker, veth)
    return unstarted_broker


def test_a_newcomer_gets_everything_and_no_frame_is_lost(broker, veth, tmp_path):
    client = Client(broker)
    held = client("create()")
    assert client(f"update({held}, 1, 42)") == 0
    before = view(broker)
    dropped = broker.status()["ports"][0]["counters"]["verdicts"]["drop"]
    with steady_traffic(veth) as sent:
        for old, new in ("first", "second"), ("second", "third"):
            previous = broker.process
            broker.launch(f"--take-over --ready-file {tmp_path}/{new}")
            wait_until((tmp_path / new).exists, "the newcomer", timeout=30)
            wait_until(lambda old=old: not (tmp_path / old).exists(), "the other to retire")
            assert previous.poll() is None
            previous.terminate()
            assert previous.wait(10) == 0
            assert client(f"lookup({held}, 1)") == 42
    assert view(broker) == before
    counted = lambda: broker.status()["ports"][0]["counters"]["verdicts"]["drop"]  # noqa: E731
    wait_until(lambda: counted() >= dropped + sent[0], "every frame")
    client.close()


@pytest.mark.parametrize("fate", ["fails", "is killed", "is terminated"])
def test_all_comes_back_from_a_newcomer_that_never_serves(broker, tmp_path, fate):
    client, first = Client(broker), broker.process
    held = client("create()")
    before = view(broker)
    broker.install(tmp_path / "new")
    otherwise = "exit 1" if fate == "fails" else f"touch {tmp_path}/started; exec sleep 60"
    script = f'#!/bin/bash\n[ $# = 0 ] || exec {BUILD}/xdp-broker-dataplane "$@"\n{otherwise}\n'
    replace_executable(tmp_path / "new/xdp-broker-dataplane", script.encode())
    newcomer = broker.launch(f"--take-over --ready-file {tmp_path}/second")
    broker.process = first
    if fate != "fails":
        wait_until((tmp_path / "started").exists, "its dataplane")
        os.killpg(newcomer.pid, signal.SIGKILL if fate == "is killed" else signal.SIGTERM)
    assert newcomer.wait(30) != 0
    wait_until(lambda: "the previous build and settings go on" in broker.log(), "the way back")
    assert client(f"update({held}, 1, 42)") == 0
    assert view(broker) == before
    assert [(tmp_path / name).exists() for name in ("first", "second")] == [True, False]
    client.close()


def test_a_broker_without_the_flag_is_left_alone(unstarted_broker):
    unstarted_broker.serve()
    pids = unstarted_broker.status()["pids"]
    assert "without --take-over" in unstarted_broker.cli("serve --take-over", check=False).stderr
    assert unstarted_broker.status()["pids"] == pids
