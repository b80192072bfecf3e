"""capture and replay, with tshark as the judge of what they write."""

import os
import signal
import struct
import subprocess

import pytest
from harness import example, wait_until
from harness.commands import execute

DROP_UDP = """
SEC("xdp") int trim(struct xdp_md* context) {
  __u8* frame = (__u8*)(long)context->data;
  if (frame + 38 > (__u8*)(long)context->data_end || frame[23] != 17) return XDP_PASS;
  bpf_xdp_adjust_tail(context, -4);
  return XDP_DROP;
}
"""
ETHERNET, LINUX_COOKED = 1, 113


def fields(path, *names):
    options = [word for name in names for word in ("-e", name)]
    lines = execute(["tshark", "-r", path, "-T", "fields", *options]).stdout.splitlines()
    return [line.split("\t") for line in lines]


def ip_frame(protocol, size=64):
    header = struct.pack("!BBHIBBH8s", 0x45, 0, size - 14, 0, 64, protocol, 0, bytes(range(8)))
    return (bytes(12) + b"\x08\x00" + header).ljust(size, b"\0")


def pcap(frames, link=ETHERNET, order="<"):
    records = [
        struct.pack(order + "IIII", 100 + index, 7, len(frame), len(frame)) + frame
        for index, frame in enumerate(frames)
    ]
    return struct.pack(order + "IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link) + b"".join(records)


def counts(stdout):
    return {name: int(count) for name, count in map(str.split, stdout.splitlines()) if count != "0"}


def start_capture(broker, arguments):
    command = broker.command(f"capture -i v0 {arguments}")
    process = broker.home.start(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "capturing on v0" in process.stderr.readline()
    return process


def test_capture_shows_a_dropped_frame_before_and_after(broker, veth, compile_bpf, tmp_path):
    broker.run(f"ip link set dev v0 xdp obj {compile_bpf(DROP_UDP)} sec xdp")
    output = tmp_path / "out.pcapng"
    process = start_capture(broker, f"-w {output} -c 1 udp port 53")
    assert "captured already" in broker.cli("capture -i v0", check=False).stderr
    assert veth.peer.ping(veth.address)
    with veth.peer.socket(2, 2) as sender:
        for port in 54, 53:
            sender.sendto(bytes(58), (veth.address, port))
    assert process.wait(timeout=20) == 0
    assert fields(
        output, "frame.interface_name", "frame.len", "udp.dstport", "frame.verdict.ebpf_xdp"
    ) == [["v0@entry", "100", "53", ""], ["v0@exit", "96", "53", "1"]]


@pytest.mark.parametrize("victim", ["dataplane", "broker"])
def test_capture_goes_on_after_a_restart(broker, veth, victim):
    broker.run(f"ip link set dev v0 xdp obj {example('pass')} sec xdp")
    process = start_capture(broker, "-c 1 icmp")
    os.kill(broker.status()["pids"][victim], signal.SIGKILL)
    wait_until(lambda: veth.peer.ping(veth.address) and process.poll() is not None, "a frame")
    assert "XDP_PASS 98 -> 98 bytes" in process.stdout.read()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i v9", "there is no interface v9"),
        ("-i v0", "v0 has no program"),
        ("-i v0 udp prot 5", "pcap-filter"),
    ],
)
def test_capture_says_why_it_cannot_start(broker, veth, arguments, message):
    refused = broker.cli(f"capture {arguments}", check=False)
    assert refused.returncode != 0
    (line,) = refused.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("order", "<>")
def test_replay_counts_verdicts_and_writes_both_frames(
    unstarted_broker, compile_bpf, tmp_path, order
):
    program, source, output = compile_bpf(DROP_UDP), tmp_path / "in.pcap", tmp_path / "out.pcapng"
    source.write_bytes(pcap([ip_frame(17), ip_frame(6), ip_frame(17, 200), b"runt"], order=order))
    done = unstarted_broker.cli(f"replay {program} {source} -w {output}")
    assert counts(done.stdout) == {"XDP_DROP": 2, "XDP_PASS": 1}
    assert "1 frames did not run" in done.stderr
    assert fields(output, "frame.time_epoch", "frame.len", "frame.comment")[2:] == [
        ["101.000007000", "64", ""],
        ["101.000007000", "64", "XDP_PASS"],
        ["102.000007000", "200", ""],
        ["102.000007000", "196", "XDP_DROP"],
    ]
    again = unstarted_broker.cli(f"replay {example('pass')} {output}")
    assert counts(again.stdout) == {"XDP_PASS": 6}


@pytest.mark.parametrize(
    ("contents", "message", "ran"),
    [
        (pcap([ip_frame(6)], link=LINUX_COOKED), "XDP needs Ethernet", {}),
        (pcap([ip_frame(6)] * 2)[:-5], "cut off or damaged after frame 1", {"XDP_PASS": 1}),
        (b"", "not a whole, uncompressed pcap", {}),
    ],
    ids=["cooked", "cut off", "empty"],
)
def test_replay_names_what_is_wrong_with_a_file(unstarted_broker, tmp_path, contents, message, ran):
    (tmp_path / "in.pcap").write_bytes(contents)
    done = unstarted_broker.cli(f"replay {example('pass')} {tmp_path}/in.pcap", check=False)
    assert done.returncode != 0
    assert message in done.stderr
    assert counts(done.stdout) == ran
