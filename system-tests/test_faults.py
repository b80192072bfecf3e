"""One compiler or client that dies, stops or wants too much harms nobody else."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import example, wait_until
from harness.processes import descendants_of, has_ended, status_of
from traffic import attach

CREATE = "bpftool map create /sys/fs/bpf/{} type hash key 4 value 4 entries 1 name m"
PRELUDE = """
import ctypes, errno, fcntl, mmap, os, resource, struct, sys, threading
libbpf, libc = ctypes.CDLL("libbpf.so.1"), ctypes.CDLL(None)
word = ctypes.byref(ctypes.c_uint(0))
def create(kind=1, value_size=4, entries=1):
    return libbpf.bpf_map_create(kind, b"m", 4, value_size, entries, None)
"""

# A child's update takes its value from a page that userfaultfd never fills. Its parent, which is
# behind the same listener, then uses the same map.
STALLING = """
shared = create()
ready, tell = os.pipe()
if (child := os.fork()) == 0:
    page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    faults = libc.syscall(323, 0)
    fcntl.ioctl(faults, 0xC018AA3F, struct.pack("3Q", 0xAA, 0, 0))  # UFFDIO_API
    fcntl.ioctl(faults, 0xC020AA00, struct.pack("4Q", address, 4096, 1, 0))  # UFFDIO_REGISTER
    threading.Thread(target=lambda: os.write(tell, os.read(faults, 32))).start()
    libbpf.bpf_map_update_elem(shared, word, ctypes.c_void_p(address), 0)
os.close(tell)
assert os.read(ready, 32)
print(child, libbpf.bpf_map_update_elem(shared, word, word, 0), flush=True)
sys.stdin.read()
"""

HOARDING = """
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
first = create()
while (result := create()) >= 0: pass
print(errno.errorcode[-result], flush=True)
sys.stdin.readline()
print(libbpf.bpf_map_update_elem(first, word, word, 0), flush=True)
"""


def compilers_of(broker):
    """The jit, if it runs, and then its jobs."""
    return descendants_of(broker.status()["pids"]["broker"])


def python(script):
    return ["/usr/bin/python3", "-Sc", PRELUDE + script]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_an_idle_compiler_that_is_killed_or_stopped_is_replaced(broker, veth, blow):
    attach(broker, "v0", example("pass"))
    compiler = compilers_of(broker)[0]
    os.kill(compiler, blow)
    attach(broker, "v0", example("drop"))
    assert has_ended(compiler)
    assert not veth.peer.ping(veth.address, timeout=1)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_job_that_is_killed_or_stuck_holds_up_no_other_call(broker, veth, compile_bpf, blow):
    steps = "x = x * 33 + bpf_get_prandom_u32();" * 1000
    slow = compile_bpf(f'SEC("xdp") int slow(void* ctx) {{ int x = 0; {steps} return x | 1; }}')
    attach(broker, "v0", example("pass"))
    compiler = compilers_of(broker)[0]
    wait_until(lambda: not descendants_of(compiler), "the first job to end")
    loader = broker.start(f"ip -force link set dev v0 xdp obj {slow} sec xdp")
    [job] = wait_until(lambda: descendants_of(compiler), "its job")
    os.kill(job, blow)
    broker.run(CREATE.format("meanwhile"))
    wait_until(lambda: loader.poll() is not None, "the attach to end", timeout=60)
    assert loader.returncode == 0
    assert has_ended(job)
    assert "the compiler died, stalled or used up" in broker.log()


def test_the_compiler_and_the_dataplane_are_confined(broker, veth):
    attach(broker, "v0", example("pass"))
    pids = broker.status()["pids"]
    inherited_filters = int(status_of(pids["broker"])["Seccomp_filters"])
    for pid in compilers_of(broker)[0], pids["dataplane"]:
        for thread in Path(f"/proc/{pid}/task").iterdir():
            status = status_of(int(thread.name))
            assert status["Uid"].split() == ["65534"] * 4
            assert {int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd")} == {0}
            assert status["NoNewPrivs"] == "1"
            assert int(status["Seccomp_filters"]) > inherited_filters


def test_a_client_that_is_stuck_stopped_and_killed_in_a_call_delays_nobody(broker):
    family = broker.start(python(STALLING), stdin=subprocess.PIPE)
    stuck, parents_update = map(int, family.stdout.readline().split())
    assert parents_update == 0
    os.kill(stuck, signal.SIGSTOP)
    broker.run(CREATE.format("meanwhile"))
    broker.run("rm /sys/fs/bpf/meanwhile")
    os.kill(stuck, signal.SIGKILL)
    family.stdin.close()
    wait_until(lambda: not any(broker.status()[kind] for kind in ("clients", "maps")), "quiet")


def test_a_map_larger_than_memory_is_refused(broker):
    script = "print(errno.errorcode[-create(kind=2, value_size=1 << 20, entries=1 << 24)])"
    assert broker.run(python(script)).stdout == "ENOMEM\n"
    assert "lower its max_entries" in broker.log()


def test_maps_leave_the_broker_the_fds_to_serve_and_restart(unstarted_broker):
    broker = unstarted_broker
    broker.prefix = ["prlimit", "-n400"]
    broker.serve()
    hoarder = broker.start(python(HOARDING), stdin=subprocess.PIPE)
    assert hoarder.stdout.readline() == "EMFILE\n"
    assert "raise its limit on open files" in broker.log()
    maps = broker.json("bpftool -j map show")
    os.kill(broker.status()["pids"]["broker"], signal.SIGKILL)
    assert broker.json("bpftool -j map show") == maps
    assert hoarder.communicate("\n", timeout=30)[0] == "0\n"
