"""A static Go program on cilium/ebpf, which calls bpf() from many threads and has no libc."""

import pytest
from harness import BUILD, ROOT
from harness.commands import execute

SOURCE = ROOT / "compat-tests/clients/go"

EXPECTED = """\
ring buffer: generation 7, length 64
perf buffer: generation 7, length 64
global variable: 1
a second link is refused: true
ring buffer: generation 8, length 100
perf buffer: generation 8, length 100
global variable: 2
pinned map: last_length Hash 100
pinned program: first XDP
pinned link is the same: true
ring buffer: generation 7, length 1000
perf buffer: generation 7, length 1000
global variable: 3
detached from interface 0
"""


@pytest.fixture
def client(host, compile_bpf):
    executable = BUILD / "go-client"
    execute(f"env CGO_ENABLED=0 go -C {SOURCE} build -o {executable}", timeout=600)
    host.run("ip link add v0 up type veth peer name v1")
    host.run("ip link set v1 up")
    program = compile_bpf((SOURCE.parent / "go_client.bpf.c").read_text())
    return [executable, program, "v0", "v1", "/sys/fs/bpf"]


def test_on_the_kernel(host, client):
    assert host.run(client).stdout == EXPECTED


@pytest.mark.parametrize("flags", ["", "--exact-procfs"])
def test_under_the_broker(broker, client, flags):
    assert broker.run(client, flags=flags).stdout == EXPECTED
