"""Ring buffers, perf buffers and the trace, under traffic and across restarts."""

import os
import select
import signal
import socket
import subprocess

import pytest
from harness import patiently, wait_until
from harness.processes import suspend

# Reports the first payload byte of each UDP packet in all three ways.
REPORTER = """
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} events SEC(".maps");

SEC("xdp") int report(struct xdp_md* context) {
  __u8 frame[43];
  if (bpf_xdp_load_bytes(context, 0, frame, sizeof frame) || frame[12] != 8 || frame[13] != 0 ||
      frame[23] != IPPROTO_UDP)
    return XDP_PASS;
  bpf_ringbuf_output(&ring, &frame[42], 1, 0);
  bpf_perf_event_output(context, &events, BPF_F_CURRENT_CPU, &frame[42], 1);
  bpf_printk("saw %d", frame[42]);
  return XDP_DROP;
}
"""

READER = """
import ctypes as c, sys
libbpf = c.CDLL("libbpf.so.1")
libbpf.ring_buffer__new.restype = libbpf.perf_buffer__new.restype = c.c_void_p
Data = c.POINTER(c.c_uint8)
fd = libbpf.bpf_obj_get(f"/sys/fs/bpf/maps/{sys.argv[1]}".encode())
if sys.argv[1] == "ring":
    show = c.CFUNCTYPE(c.c_int, c.c_void_p, Data)(lambda _, data: print(data[0]) or 0)
    buffer, poll = libbpf.ring_buffer__new(fd, show, None, None), libbpf.ring_buffer__poll
else:
    show = c.CFUNCTYPE(None, c.c_void_p, c.c_int, Data)(lambda _, cpu, data: print(data[0]))
    buffer, poll = libbpf.perf_buffer__new(fd, 8, show, None, None, None), libbpf.perf_buffer__poll
assert buffer
print("ready")
while True:
    poll(c.c_void_p(buffer), -1)
"""


def next_line(process, timeout=10):
    """Unbuffered, so that select() tells the truth. Empty when the time is up."""
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([process.stdout], [], [], timeout)[0]:
            break
        line += os.read(process.stdout.fileno(), 1) or b"<end>\n"
    return line.decode().strip()


def start_reader(broker, name):
    reader = broker.start(["/usr/bin/python3", "-u", "-c", READER, name])
    assert next_line(reader, patiently(30)) == "ready"
    return reader


@pytest.fixture(params=["passthrough", "copied"])
def reporting(request, monkeypatch, unstarted_broker, veth, compile_bpf):
    """A broker with the reporter attached, and a function that sends it one byte."""
    if request.param == "copied":
        monkeypatch.setenv("XDP_BROKER_NO_PASSTHROUGH", "1")
    broker = unstarted_broker
    broker.serve()
    assert veth.peer.ping(veth.address)
    pins = "/sys/fs/bpf/programs pinmaps /sys/fs/bpf/maps"
    broker.run(f"bpftool prog loadall {compile_bpf(REPORTER)} {pins}")
    broker.run("ip link set dev v0 xdp pinned /sys/fs/bpf/programs/report")
    with veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        yield broker, lambda byte: sender.sendto(bytes([byte]), (veth.address, 9))


def test_sleeping_readers_outlast_the_broker_and_the_dataplane(reporting):
    broker, send = reporting
    readers = [start_reader(broker, name) for name in ("ring", "events")]

    def expect(byte):
        for reader in readers:
            assert next_line(reader, patiently(10)) == str(byte)

    send(1)
    expect(1)
    old = broker.status()["pids"]["broker"]
    suspend(old)
    send(2)  # Nobody is there to wake the readers.
    os.kill(old, signal.SIGKILL)
    expect(2)
    send(3)
    expect(3)
    broker.cli("restart")
    send(5)
    expect(5)

    broker.restart("dataplane")
    # Frames are dropped until the new dataplane has its ports.
    wait_until(lambda: send(4) and next_line(readers[0], 0.2) == "4", "the ring's reader")
    assert next_line(readers[1], patiently(10)) == "4"


def test_a_ring_that_nobody_drains_holds_up_no_other_reader(reporting):
    broker, send = reporting
    stuck, live = (start_reader(broker, name) for name in ("ring", "events"))
    os.killpg(stuck.pid, signal.SIGSTOP)
    for number in range(300):
        send(number % 256)
        assert next_line(live, patiently(10)) == str(number % 256)
    os.killpg(stuck.pid, signal.SIGCONT)
    # The ring kept what fitted: records of 16 bytes, and one place stays free.
    assert [next_line(stuck, patiently(10)) for _ in range(255)] == [str(n) for n in range(255)]


@pytest.mark.parametrize("reporting", ["passthrough"], indirect=True)
def test_trace_shows_earlier_and_new_lines(reporting):
    broker, send = reporting
    send(7)
    broker.restart("broker")
    trace = broker.home.start(broker.command("trace"), stderr=subprocess.STDOUT)
    assert next_line(trace, patiently(10)).endswith("bpf_trace_printk: saw 7")
    send(8)
    assert next_line(trace, patiently(10)).endswith("bpf_trace_printk: saw 8")
