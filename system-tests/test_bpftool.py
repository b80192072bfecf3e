"""bpftool must show under the broker what it shows on the kernel."""

import json
import re

import pytest
from harness import example, wait_until

PROGRAM = "pinned /sys/fs/bpf/counter/flow_counter"
MAP = "pinned /sys/fs/bpf/maps/flows"


class Bpftool:
    """Runs each command on one side. The kernel's side has a namespace and a v0 of its own."""

    def __init__(self, run):
        self.run = run

    def text(self, arguments):
        return self.run(f"bpftool {arguments}").stdout

    def json(self, arguments):
        return json.loads(self.text(f"--json {arguments}"))

    def load_flow_counter(self):
        pins = "/sys/fs/bpf/counter pinmaps /sys/fs/bpf/maps"
        self.text(f"prog loadall {example('flow_counter')} {pins}")
        return self


@pytest.fixture
def kernel(new_namespace):
    namespace = new_namespace()
    namespace.run("ip link add v0 type veth peer name v1")
    return Bpftool(namespace.run).load_flow_counter()


@pytest.fixture
def ours(broker, veth):
    return Bpftool(lambda command: broker.run(command, flags="--exact-procfs")).load_flow_counter()


def only(record, *fields):
    return {field: record[field] for field in fields}


def test_prog_show(kernel, ours):
    theirs, mine = (side.json(f"--bpffs prog show {PROGRAM}") for side in (kernel, ours))
    assert set(mine["pinned"]) == set(theirs["pinned"])
    same = ("type", "name", "tag", "gpl_compatible", "uid")
    assert only(mine, *same) == only(theirs, *same)
    assert abs(mine["loaded_at"] - theirs["loaded_at"]) < 60
    assert mine["map_ids"] == [ours.json(f"map show {MAP}")["id"]]
    listed = [each["id"] for each in ours.json("prog show") if each["name"] == "flow_counter"]
    assert {theirs["id"], mine["id"]} <= set(listed) and listed[-1] == mine["id"]
    assert "'flow_counter'" in ours.text(f"btf dump id {mine['btf_id']}")


def test_map_show(kernel, ours):
    theirs, mine = (side.json(f"--bpffs map show {MAP}") for side in (kernel, ours))
    assert set(mine["pinned"]) == set(theirs["pinned"])
    same = ("type", "name", "flags", "bytes_key", "bytes_value", "max_entries", "frozen")
    assert only(mine, *same) == only(theirs, *same)
    assert mine["bytes_memlock"] > 0


def test_dump_xlated_shows_the_program_as_loaded_with_its_source(kernel, ours):
    theirs, mine = (side.text(f"prog dump xlated {PROGRAM}") for side in (kernel, ours))

    def source_lines(dump):
        return [line for line in dump.splitlines() if line.startswith(("int ", "; "))]

    assert source_lines(mine) == source_lines(theirs) != []
    assert f"map[id:{ours.json(f'map show {MAP}')['id']}]" in mine
    assert re.search(r"\(95\) exit", mine)


def test_map_dump_formats_with_btf(kernel, ours):
    key = " ".join(str(byte) for byte in range(16))
    for side in kernel, ours:
        side.text(f"map update {MAP} key {key} value {key}")
    assert ours.text(f"map dump {MAP}") == kernel.text(f"map dump {MAP}")
    assert ours.json(f"map dump {MAP}")[0]["formatted"]["key"]["source_port"] == 0x0908


def test_prog_run(kernel, ours, tmp_path):
    (tmp_path / "frame").write_bytes(bytes(64))
    for side in kernel, ours:
        assert side.json(f"prog run {PROGRAM} data_in {tmp_path}/frame")["retval"] == 2


@pytest.mark.parametrize("mode", ["xdp", "xdpgeneric", "xdpdrv"])
def test_net_attach_show_and_detach(kernel, ours, mode):
    shown = []
    for side in kernel, ours:
        side.text(f"net attach {mode} {PROGRAM} dev v0")
        (attached,) = side.json("net show dev v0")[0]["xdp"]
        assert attached["id"] == side.json(f"prog show {PROGRAM}")["id"]
        shown.append(only(attached, "devname", "mode"))
        side.text(f"net detach {mode} dev v0")
        assert side.json("net show dev v0")[0]["xdp"] == []
    assert shown[0] == shown[1]


LINK_AND_PIN = """
import ctypes, socket
libbpf = ctypes.CDLL("libbpf.so.1")
program = libbpf.bpf_obj_get(b"/sys/fs/bpf/counter/flow_counter")
link = libbpf.bpf_link_create(program, socket.if_nametoindex("v0"), 37, None)  # BPF_XDP
assert libbpf.bpf_obj_pin(link, b"/sys/fs/bpf/link") == 0
"""


def test_link_show_and_detach(kernel, ours):
    fields, ids = [], set()
    for side in kernel, ours:
        side.run(["/usr/bin/python3", "-c", LINK_AND_PIN])
        # bpftool 7.5 ends this with an error, on the kernel too.
        shown = side.run(["sh", "-c", "bpftool --json link show pinned /sys/fs/bpf/link; :"])
        link = json.loads(shown.stdout)
        assert link["type"] == "xdp"
        assert link["prog_id"] == side.json(f"prog show {PROGRAM}")["id"]
        fields.append(set(link))
        ids.add(link["id"])
        side.text("link detach pinned /sys/fs/bpf/link")
        assert side.json("net show dev v0")[0]["xdp"] == []
    assert fields[0] == fields[1]
    assert len(ids) == 2 and ids <= {link["id"] for link in ours.json("link show")}


def test_objects_leave_the_lists_with_their_pins(ours):
    ours.run("rm -r /sys/fs/bpf/counter /sys/fs/bpf/maps")
    wait_until(lambda: ours.json("prog show") == [], "the program to go")
    wait_until(lambda: all(each["name"] != "flows" for each in ours.json("map show")), "the map")


def test_feature_probe_reports_what_the_broker_supports(broker):
    features = broker.json("bpftool --json feature probe kernel")
    assert features["syscall_config"]["have_bpf_syscall"]
    assert features["program_types"]["have_xdp_prog_type"]
    for name in "hash", "lru_hash", "lpm_trie", "prog_array", "devmap", "cpumap", "ringbuf":
        assert features["map_types"][f"have_{name}_map_type"]
    helpers = set(features["helpers"]["xdp_available_helpers"])
    assert {"bpf_map_lookup_elem", "bpf_redirect_map", "bpf_fib_lookup", "bpf_loop"} <= helpers
    # The kernel offers these to XDP programs, but they reach into its own sockets.
    assert not {"bpf_sk_lookup_tcp", "bpf_tcp_check_syncookie"} & helpers
