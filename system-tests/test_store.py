"""Programs verified and compiled on one host, and run on one with no bpf() and no compiler."""

import shutil
import sys

import pytest
from harness import BUILD, wait_until
from traffic import port

PROGRAM = """
struct {{
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, {entries});
  __type(key, __u32);
  __type(value, __u64);
}} lengths SEC(".maps");
const volatile __u32 verdict = {verdict};

SEC("xdp") int certified(struct xdp_md* context) {{
  __u32 key = context->data_end - context->data + {offset};
  __u64 one = 1;
  bpf_map_update_elem(&lengths, &key, &one, BPF_NOEXIST);
  return verdict;
}}
"""
SIGNED = {"entries": 8, "verdict": "XDP_TX", "offset": 1}

# Makes bpf() give ENOSYS, and then becomes the rest of its arguments.
WITHOUT_BPF = """
import ctypes, os, struct, sys
load_number, jump_if_equal, give, bpf, enosys, allow = 0x20, 0x15, 0x06, 321, 0x50026, 0x7FFF0000
steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, bpf)]
steps += [(give, 0, 0, enosys), (give, 0, 0, allow)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
assert ctypes.CDLL(None).prctl(22, 2, program) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


class Site:
    def __init__(self, broker, compile_bpf, directory):
        self.broker, self.compile_bpf, self.directory = broker, compile_bpf, directory
        self.store, self.key = directory / "store", directory / "site"
        broker.cli(f"keygen {self.key}")
        broker.serve(f"--store {self.store} --sign {self.key} --port dp0=net_null0")
        self.attach()
        broker.cli("stop")
        broker.process.wait(timeout=20)

    def attach(self, check=True, **changes):
        path = self.compile_bpf(PROGRAM.format(**SIGNED | changes))
        return self.broker.run(f"ip -force link set dev dp0 xdp obj {path} sec xdp", check=check)

    def serve_without_bpf_or_compiler(self, trusted):
        for name in "xdp-broker", "xdp-broker-dataplane":
            shutil.copy(BUILD / name, self.directory)
        with open(self.directory / "log", "w") as log:
            self.broker.process = self.broker.home.start(
                [
                    sys.executable,
                    "-c",
                    WITHOUT_BPF,
                    "env",
                    f"XDP_BROKER_DIR={self.broker.directory}",
                ]
                + [
                    self.directory / "xdp-broker",
                    "serve",
                    "--store",
                    self.store,
                    "--trust",
                    trusted,
                ]
                + ["--port", "dp0=net_null0"],
                stdout=log,
                stderr=log,
            )
        wait_until(self.broker.answers, "the broker", timeout=30)

    def log(self):
        return (self.directory / "log").read_text()

    def wait_for_forwarding(self):
        wait_until(lambda: port(self.broker, "dp0")["counters"]["verdicts"]["tx"], "forwarding")


@pytest.fixture
def site(unstarted_broker, compile_bpf, tmp_path):
    return Site(unstarted_broker, compile_bpf, tmp_path)


def test_only_the_certified_program_runs(site):
    site.serve_without_bpf_or_compiler(f"{site.key}.pub")
    assert "bpf() is missing" in site.log()
    site.attach()
    site.wait_for_forwarding()
    (entry,) = site.broker.json("bpftool -j map dump name lengths")
    assert entry["key"] == ["0x41", "0x00", "0x00", "0x00"]

    attached = port(site.broker, "dp0")["program_id"]
    for change in {"offset": 2}, {"verdict": "XDP_DROP"}, {"entries": 9}:
        refused = site.attach(check=False, **change)
        assert refused.returncode != 0
        assert "no certificate for program 'certified'" in refused.stderr
        assert "--sign KEY" in refused.stderr
    assert port(site.broker, "dp0")["program_id"] == attached


def test_another_key_is_refused_and_a_damaged_object_is_named(site):
    site.broker.cli(f"keygen {site.directory}/other")
    site.serve_without_bpf_or_compiler(f"{site.directory}/other.pub")
    assert site.attach(check=False).returncode != 0
    assert "which is not trusted" in site.log()
    site.broker.cli("stop")
    site.broker.process.wait(timeout=20)

    # Those for any CPU need no flags, so their contents start with an empty line.
    header_and_subject = 88
    objects = {path: path.read_bytes() for path in site.store.glob("*.object")}
    tuned = [path for path, stored in objects.items() if stored[header_and_subject] != ord("\n")]
    for path in tuned:
        path.write_bytes(objects[path][:-1])
    site.serve_without_bpf_or_compiler(f"{site.key}.pub")
    site.attach()
    site.wait_for_forwarding()
    assert any(f"{path} is refused" in site.log() for path in tuned)
