"""Things that must outlive our processes, and ways to look at them."""

import contextlib
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

from harness import Broker, Veth, example
from traffic import attach, frame_socket, numbered_frame

PINS = "/sys/fs/bpf/kept"

# Evaluates each line of its input, and prints the value.
_CLIENT = """
import ctypes, errno, json, mmap, os, select, socket, struct, sys, threading
libbpf = ctypes.CDLL("libbpf.so.1")
libbpf.bpf_object__open.restype = libbpf.bpf_object__next_program.restype = ctypes.c_void_p
def word(number): return ctypes.byref(ctypes.c_uint(number))
def create(kind=1, key=4, value=4, entries=1, flags=0):
    options = struct.pack("Q", 40) + bytes(20) + struct.pack("I", flags) + bytes(8)
    return libbpf.bpf_map_create(kind, b"held", key, value, entries, options)
def update(fd, key, value, flags=0):
    return libbpf.bpf_map_update_elem(fd, word(key), word(value), flags)
def lookup(fd, key):
    found = ctypes.c_uint()
    return libbpf.bpf_map_lookup_elem(fd, word(key), ctypes.byref(found)) or found.value
def link(path, interface):
    loaded = ctypes.c_void_p(libbpf.bpf_object__open(path.encode()))
    assert libbpf.bpf_object__load(loaded) == 0
    program = ctypes.c_void_p(libbpf.bpf_object__next_program(loaded, None))
    fd = libbpf.bpf_program__fd(program)
    return libbpf.bpf_link_create(fd, socket.if_nametoindex(interface), 37, None)
def attempt(line):
    try: return eval(line, globals())
    except OSError as error: return errno.errorcode[error.errno]
for line in sys.stdin:
    print(json.dumps(attempt(line), default=repr), flush=True)
"""


class Client:
    """A process under the broker that lives across whatever a test does."""

    def __init__(self, broker: Broker) -> None:
        self.process = broker.start([sys.executable, "-Sc", _CLIENT], stdin=subprocess.PIPE)

    def begin(self, expression: str) -> None:
        print(expression, file=self.process.stdin, flush=True)

    def result(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def __call__(self, expression: str) -> Any:
        self.begin(expression)
        return self.result()

    def close(self) -> None:
        self.process.communicate(timeout=30)


def furnish(broker: Broker, veth: Veth) -> None:
    """Pins of several kinds, and a program on v0 that drops everything."""
    broker.run(
        [
            "sh",
            "-ec",
            f"""mkdir -p {PINS}/deep; cd {PINS}
            bpftool map create {PINS}/hash type hash key 1 value 1 entries 4 name hash
            bpftool map update pinned hash key 1 value 42
            bpftool prog load {example("flow_counter")} {PINS}/program pinmaps {PINS}/maps
            ln hash deep/twin; ln -s ../hash deep/symbolic; mv program deep/moved
            mkdir gone; rmdir gone; chmod 750 deep; chown 7:8 hash""",
        ]
    )
    attach(broker, "v0", example("drop"))
    # Or a ping would fail for a while after the last dropped one.
    veth.peer.run(f"ip neighbour replace {veth.address} lladdr 02:00:00:00:00:01 dev v1")


def view(broker: Broker) -> list[Any]:
    """All that a control plane can see of what furnish() made."""
    commands = ["map show", "prog show", "btf show", f"map dump pinned {PINS}/hash", "net show"]
    files = broker.run("find /sys/fs/bpf -printf '%p %y %m %U %G %n %i %T@ %l\\n'").stdout
    return [files, *(broker.json(f"bpftool -j {command}") for command in commands)]


@contextlib.contextmanager
def steady_traffic(veth: Veth, burst: int = 2) -> Iterator[list[int]]:
    """Sends numbered frames each millisecond. The list's one element counts them."""
    sent, ending = [0], threading.Event()
    wire = frame_socket(veth.peer, veth.peer_name)

    def send() -> None:
        while not ending.wait(0.001):
            for _ in range(burst):
                wire.send(numbered_frame(sent[0]))
                sent[0] += 1

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        ending.set()
        thread.join()
        wire.close()
