"""Objects that `xdp-broker cc` built, under brokers that do or do not trust their key."""

import platform
import shutil
import struct

import pytest
from harness import BUILD, ROOT
from harness.commands import execute

FLAGS = f"-target bpf -mcpu=v3 -O2 -I {ROOT} -idirafter /usr/include/{platform.machine()}-linux-gnu"
FALLBACK = "is compiled from bytecode"

# Each step is undefined in C, or needs more of the adoption than the examples do.
AWKWARD = """
#include "examples/packet.h"

struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1);
         __type(key, __u32); __type(value, __u32); } next SEC(".maps");
const volatile __u32 factor = 3;
static const __u8 primes[] = {2, 3, 5, 7, 11};
__u64 zero, wide = 67;

static long add(__u32 index, __u64* sum) { *sum += primes[index & 3] * factor; return 0; }
__noinline int twice(int value) { return value * 2; }

SEC("xdp") int awkward(struct xdp_md* context) {
  __u64 sum = 0;
  bpf_tail_call_static(context, &next, 0);
  bpf_loop(4, add, &sum, 0);
  return twice(sum + wide / zero + (wide + 1) % zero + (1ULL << wide)) + 0x51515;
}
"""
AWKWARD_RESULT = 2 * (17 * 3 + 0 + 68 + 8) + 0x51515


@pytest.fixture
def key(tmp_path):
    execute(f"{BUILD}/xdp-broker keygen {tmp_path}/key")
    return tmp_path / "key"


def cc(key, source, output):
    done = execute(f"{BUILD}/xdp-broker cc --sign {key} {FLAGS} -c {source} -o {output}")
    assert done.stderr == ""
    return output


def build(key, text):
    source = key.parent / "program.c"
    source.write_text(text + 'char LICENSE[] SEC("license") = "GPL";\n')
    return cc(key, source, key.parent / "program.o")


def load_and_run(broker, program):
    frame = program.parent / "frame"
    frame.write_bytes(bytes(64))
    broker.run(f"bpftool prog load {program} /sys/fs/bpf/program")
    run = broker.json(f"bpftool --json prog run pinned /sys/fs/bpf/program data_in {frame}")
    return run["retval"], broker.status()["programs"][0]["compiled_from"]


@pytest.fixture
def trusting(unstarted_broker, key):
    unstarted_broker.serve(f"--trust {key}.pub")
    return unstarted_broker


def test_the_examples_pass_their_tests_on_the_kernel_and_from_source_ir(
    trusting, host, key, tmp_path
):
    for folder in ("examples", "compat-tests", "transcripts"):
        (tmp_path / folder).mkdir()
    for source in (ROOT / "examples").glob("*.bpf.c"):
        cc(key, source, tmp_path / "examples" / source.with_suffix(".o").name)
    # It opens the objects that lie beside it.
    tests = shutil.copy(BUILD / "compat-tests/compat-examples", tmp_path / "compat-tests")
    host.run(f"env COMPAT_RECORD={tmp_path}/transcripts {tests}", timeout=300)
    trusting.run(f"env COMPAT_REPLAY={tmp_path}/transcripts {tests}", timeout=300)
    assert FALLBACK not in trusting.log()


def test_source_ir_keeps_the_meaning_of_bytecode(trusting, key):
    assert load_and_run(trusting, build(key, AWKWARD)) == (AWKWARD_RESULT, "source-ir")


def test_without_trust_the_bytecode_runs(broker, key):
    assert load_and_run(broker, build(key, AWKWARD)) == (AWKWARD_RESULT, "bytecode")
    assert "no key is trusted" in broker.log()


def test_another_key_is_not_trusted(trusting, tmp_path):
    execute(f"{BUILD}/xdp-broker keygen {tmp_path}/other")
    program = build(tmp_path / "other", AWKWARD)
    assert load_and_run(trusting, program) == (AWKWARD_RESULT, "bytecode")
    assert FALLBACK in trusting.log()


def test_a_changed_instruction_runs_as_changed(trusting, key):
    program = build(key, AWKWARD)
    program.write_bytes(program.read_bytes().replace(b"\x15\x15\x05\0", b"\x16\x15\x05\0", 1))
    assert load_and_run(trusting, program) == (AWKWARD_RESULT + 1, "bytecode")
    assert "differs from the signed one" in trusting.log()


def test_bpf_assembly_falls_back(trusting, key):
    text = """#include "examples/packet.h"
      SEC("xdp") int seven(void* context) { long x; asm("%0 = 7" : "=r"(x)); return x; }
    """
    assert load_and_run(trusting, build(key, text)) == (7, "bytecode")
    assert "BPF assembly" in trusting.log()


@pytest.mark.parametrize("trusts", [True, False])
def test_cilium_ebpf_passes_the_ir_on(unstarted_broker, host, key, trusts):
    unstarted_broker.serve(f"--trust {key}.pub" if trusts else "")
    sources = ROOT / "compat-tests/clients"
    client = BUILD / "go-client"
    execute(f"env CGO_ENABLED=0 go -C {sources}/go build -o {client}", timeout=600)
    host.run("ip link add v0 up type veth peer name v1")
    host.run("ip link set v1 up")
    program = build(
        key, '#include "examples/packet.h"\n' + (sources / "go_client.bpf.c").read_text()
    )
    command = [client, program, "v0", "v1", "/sys/fs/bpf"]
    assert unstarted_broker.run(command).stdout == host.run(command).stdout
    # A broker that does not trust the IR says so, which shows that it arrives.
    assert (FALLBACK in unstarted_broker.log()) != trusts


def sample_frames():
    """An echo request, a DNS query, an HTTP request, a frame over most MTUs, and no IP at all."""

    def ip(protocol, payload):
        addresses = bytes([10, 0, 0, 2, 10, 0, 0, 1])
        header = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(payload), 1, 0x4000, 64, protocol, 0)
        return bytes(range(12)) + b"\x08\x00" + header + addresses + payload

    request = struct.pack("!HHIIBB6x", 4000, 80, 1, 1, 0x50, 0x18) + b"GET / HTTP/1.1\r\n"
    udp = [struct.pack("!HHHH", 4000, 53, 8 + size, 7) + bytes(size) for size in (30, 1600)]
    return [ip(1, b"\x08" + bytes(39)), ip(17, udp[0]), ip(6, request), ip(17, udp[1]), bytes(64)]


def test_cilium_ebpf_gets_the_kernels_outputs_from_every_examples_ir(trusting, host, key, tmp_path):
    runner = BUILD / "go-runner"
    sources = ROOT / "compat-tests/clients/go/runner"
    execute(f"env CGO_ENABLED=0 go -C {sources} build -o {runner}", timeout=600)
    examples = sorted((ROOT / "examples").glob("*.bpf.c"))
    objects = [cc(key, source, tmp_path / source.with_suffix(".o").name) for source in examples]
    frames = "\n".join(frame.hex() for frame in sample_frames())
    command = [runner, "/sys/fs/bpf", *objects]
    assert trusting.run(command, stdin=frames).stdout == host.run(command, stdin=frames).stdout
    programs = trusting.status()["programs"]
    assert len(programs) >= len(examples)
    assert {program["compiled_from"] for program in programs} == {"source-ir"}


def test_source_ir_that_a_release_signed_is_still_used(unstarted_broker, tmp_path):
    released = ROOT / "system-tests/released"
    unstarted_broker.serve(f"--trust {released}/source-ir-signer.pub")
    shutil.copy(released / "source_ir.bpf.o", tmp_path)
    assert load_and_run(unstarted_broker, tmp_path / "source_ir.bpf.o") == (42, "source-ir")
