"""What only the broker's maps do: outlast a restart, grow with use, and say what they lack."""

import sys

import pytest
from harness import RESTARTS, wait_until

PINS = "/sys/fs/bpf"

CHAIN = """
struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1);
         __type(key, __u32); __type(value, __u32); } stages SEC(".maps");
struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1);
               __uint(key_size, 4); __uint(value_size, 4); };
struct { __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS); __uint(max_entries, 4);
         __type(key, __u32); __array(values, struct inner); } outer SEC(".maps");
const volatile __u32 offset = 100;

SEC("xdp") int first(struct xdp_md* ctx) {
  bpf_tail_call(ctx, &stages, 0);
  return 1;
}

SEC("xdp") int second(struct xdp_md* ctx) {
  __u32 key = 0;
  void* inner = bpf_map_lookup_elem(&outer, &key);
  __u32* value = inner ? bpf_map_lookup_elem(inner, &key) : NULL;
  return value ? *value + offset : 2;
}
"""

# Run with Python under the broker: `create` gives a map's fd, `update` an errno.
CLIENT = """
import ctypes, socket, struct
libbpf = ctypes.CDLL("libbpf.so.1")
def create(kind, value_size, entries, flags=0):
    options = struct.pack("QIIIIII", 32, 0, 0, 0, 0, 0, flags)
    return libbpf.bpf_map_create(kind, b"probe", 4, value_size, entries, options)
def update(fd, key, value):
    return -libbpf.bpf_map_update_elem(fd, struct.pack("I", key), value, ctypes.c_uint64(0))
def memlock(fd):
    return int(open(f"/proc/self/fdinfo/{fd}").read().split("memlock:")[1].split()[0])
"""


def python(broker, script, flags=""):
    return broker.run([sys.executable, "-c", CLIENT + script], flags=flags).stdout.split()


@pytest.mark.parametrize("process", RESTARTS)
def test_what_elements_hold_outlasts_a_restart(broker, compile_bpf, tmp_path, process):
    (tmp_path / "frame").write_bytes(bytes(64))

    def verdict():
        run = f"bpftool -j prog run pinned {PINS}/p/first data_in {tmp_path}/frame"
        return broker.json(run)["retval"]

    def count(kind):
        return len(broker.json(f"bpftool -j {kind} show"))

    script = f"""set -e; cd {PINS}
        bpftool prog loadall {compile_bpf(CHAIN)} p pinmaps m
        bpftool map create inner type array key 4 value 4 entries 1 name inner
        bpftool map update pinned inner key 0 0 0 0 value 7 0 0 0
        bpftool map update pinned m/outer key 0 0 0 0 value pinned inner
        bpftool map update pinned m/stages key 0 0 0 0 value pinned p/second
        rm inner p/second"""
    broker.run(["sh", "-c", script])
    assert verdict() == 107
    broker.restart(process)
    assert verdict() == 107

    broker.run(f"bpftool map delete pinned {PINS}/m/outer key 0 0 0 0")
    assert verdict() == 2
    assert "inner" not in broker.run("bpftool map show").stdout
    broker.run(f"rm {PINS}/m/stages")
    wait_until(lambda: verdict() == 1, "the program array to empty")
    assert count("prog") == 1


@pytest.mark.parametrize("process", RESTARTS)
def test_a_devmap_outlasts_a_restart_and_still_follows_its_interface(broker, host, veth, process):
    ifindex = int(host.run("ip -o link show v0").stdout.split(":")[0])
    element = f"pinned {PINS}/ports key 1 0 0 0"
    broker.run(f"bpftool map create {PINS}/ports type devmap key 4 value 4 entries 2 name ports")
    broker.run(f"bpftool map update {element} value {ifindex} 0 0 0")
    broker.restart(process)
    assert int(broker.json(f"bpftool -j map lookup {element}")["value"][0], 16) == ifindex
    host.run("ip link delete v0")
    wait_until(
        lambda: broker.run(f"bpftool map lookup {element}", check=False).returncode != 0,
        "the entry to go",
    )


def test_a_devmap_loses_an_interface_whose_namespace_ended_with_no_broker(broker, new_namespace):
    other, element = new_namespace(), f"pinned {PINS}/ports key 1 0 0 0"
    other.run("ip link add v0 index 9 type veth peer name v1")
    broker.run(f"bpftool map create {PINS}/ports type devmap key 4 value 4 entries 2 name ports")
    broker.run(f"nsenter --net={other.path} bpftool map update {element} value 9 0 0 0")
    broker.kill_all()
    other.close()
    broker.serve()
    assert "Not found" in broker.run(f"bpftool map lookup {element}", check=False).stdout


def test_a_map_without_preallocation_grows_with_use(broker):
    script = """
fd = create(1, 4096, 1_000_000, flags=1)
empty = memlock(fd)
assert not any(update(fd, key, bytes(4096)) for key in range(500))
print(empty, memlock(fd))
"""
    empty, used = map(int, python(broker, script, "--exact-procfs"))
    assert 0 < empty < 64 << 10
    assert 500 * 4096 < used < 16 << 20


def test_a_map_that_cannot_fit_fails_with_a_reason(broker):
    assert python(broker, "print(-create(2, 1 << 20, 1 << 30))") == ["12"]
    assert "lower its max_entries" in broker.log()
