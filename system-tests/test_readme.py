"""The README's commands, taken from its text."""

import os
import re
import socket

from harness import BUILD, ROOT, example
from harness.commands import execute

# A new block fails here until it has a test.
HEADLINE, SCRIPTS, USAGE = (
    block.splitlines()
    for block in re.findall(r"^```.*?\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M)
)


def run_line(line, broker, directory):
    environment = [f"XDP_BROKER_DIR={broker.directory}", f"PATH={BUILD}:{os.environ['PATH']}"]
    return broker.home.run(["env", "-C", directory, *environment, "sh", "-ec", line]).stdout


def test_the_first_command_attaches_a_program(unstarted_broker, veth, tmp_path):
    veth.host.run("ip -batch -", stdin="link set v0 down\nlink set v0 name eth0\nlink set eth0 up")
    (tmp_path / "prog.o").symlink_to(example("ping_responder"))
    for line in HEADLINE:
        run_line(line, unstarted_broker, tmp_path)
    veth.accept_xdp_frames()
    assert veth.peer.ping(veth.address)
    assert unstarted_broker.status()["ports"][0]["counters"]["verdicts"]["tx"] > 0


def test_the_demo_counts_its_traffic_and_ci_runs_the_other_script():
    demo, tests = SCRIPTS
    assert tests.split()[0] in (ROOT / ".ci/run").read_text()
    output = execute(
        ["env", "-C", ROOT, f"BUILD_DIR={BUILD}", "sh", "-ec", demo], timeout=300
    ).stdout
    assert '"packets": 5' in output and '"packets": 3' in output
    assert re.search(r"^v0 .* flow_counter +AF_XDP", output, re.M)


def test_the_usage_example_counts_a_flow(unstarted_broker, veth, tmp_path):
    (tmp_path / "build").symlink_to(BUILD)
    output = ""
    for line in USAGE:
        output += run_line(line, unstarted_broker, tmp_path)
        with veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.sendto(b"x", (veth.address, 9))
        assert veth.peer.ping(veth.address)
    assert '"packets": 1' in output and "flow_counter" in output
    assert not unstarted_broker.answers()
