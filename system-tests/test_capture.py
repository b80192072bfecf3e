"""capture and replay, with tshark as the judge of what they write."""

import os
import signal
import socket
import struct
import subprocess

import pytest
from harness import example, patiently, wait_until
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


def pcapng_block(order, kind, body):
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def pcapng(interfaces, frames, order="<"):
    """One section. An interface is (link, snap length, options), a frame (interface, ticks)."""
    blocks = [(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))]
    for link, snap_length, options in interfaces:
        blocks.append((1, struct.pack(order + "HHI", link, 0, snap_length) + options))
    for index, ticks in frames:
        head = struct.pack(order + "5I", index, *divmod(ticks, 1 << 32), 64, 64)
        blocks.append((6, head + ip_frame(6)))
    return b"".join(pcapng_block(order, kind, body) for kind, body in blocks)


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
    with veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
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
    assert "XDP_PASS 98 -> 98 bytes  ICMP 10.0.0.2 > 10.0.0.1" in process.stdout.read()


def test_capture_goes_on_when_a_program_is_attached_again(broker, veth):
    attach = f"ip link set dev v0 xdp obj {example('pass')} sec xdp"
    broker.run(attach)
    process = start_capture(broker, "-c 1 icmp")
    broker.run("ip link set dev v0 xdp off")
    broker.run(attach)
    wait_until(lambda: veth.peer.ping(veth.address) and process.poll() is not None, "a frame")
    assert "XDP_PASS" in process.stdout.read()


def test_capture_says_who_sent_each_frame_to_whom(broker, veth):
    macs = bytes.fromhex("020000000001 020000000099")
    ports = struct.pack("!HHI", 4000, 53, 0)
    ipv6 = struct.pack("!IHBB15xB15xB", 6 << 28, 8, 6, 64, 2, 1)
    frames = {
        b"\x08\x00" + ip_frame(17)[14:34] + ports: "UDP 0.1.2.3:4000 > 4.5.6.7:53",
        b"\x08\x00" + ip_frame(17)[14:34]: "UDP 0.1.2.3 > 4.5.6.7",
        b"\x81\x00\x00\x07\x86\xdd" + ipv6 + ports: "vlan 7 TCP [::2]:4000 > [::1]:53",
        b"\x08\x00\x45": "type 0x0800 02:00:00:00:00:99 > 02:00:00:00:00:01",
    }
    broker.run(f"ip link set dev v0 xdp obj {example('drop')} sec xdp")
    process = start_capture(broker, f"-c {len(frames)} ether src 02:00:00:00:00:99")
    with veth.peer.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        for frame in frames:
            sender.sendto(macs + frame, (veth.peer_name, 0))
    lines = process.communicate(timeout=patiently(20))[0].splitlines()
    assert [line.partition(" bytes  ")[2] for line in lines] == list(frames.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i v9", "there is no interface v9; did you mean v0?"),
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


def test_replay_reads_pcapng_as_tshark_does(unstarted_broker, tmp_path):
    def resolution(value):
        return struct.pack("<HHB3x", 9, 1, value)

    an_hour_later = struct.pack(">HHq", 14, 8, 3600)
    interfaces = [(ETHERNET, 262144, resolution(9)), (LINUX_COOKED, 0, b"")]
    interfaces += [(ETHERNET, 65535, resolution(0x8A))]
    source, output = tmp_path / "in.pcapng", tmp_path / "out.pcapng"
    source.write_bytes(
        pcapng(interfaces, [(0, 5_000_000_007), (2, 1536)])
        + pcapng_block("<", 4, bytes(4))  # Names of hosts.
        + pcapng([(ETHERNET, 128, an_hour_later)], [(0, 2_000_001)], order=">")
    )
    done = unstarted_broker.cli(f"replay {example('pass')} {source} -w {output}")
    assert counts(done.stdout) == {"XDP_PASS": 3}
    shown = ("frame.time_epoch", "frame.len")
    assert fields(output, *shown)[::2] == fields(source, *shown)


@pytest.mark.parametrize(
    ("contents", "message", "ran"),
    [
        (pcap([ip_frame(6)], link=LINUX_COOKED), "XDP needs Ethernet", {}),
        (pcap([ip_frame(6)] * 2)[:-5], "cut off or damaged after frame 1", {"XDP_PASS": 1}),
        (b"", "not a whole, uncompressed pcap", {}),
        (b"\nsome text, not frames", "starts like no pcap", {}),
        (pcapng([(LINUX_COOKED, 0, b"")], [(0, 0)]), "XDP needs Ethernet", {}),
        (pcapng([(ETHERNET, 0, b"")], [(0, 0)] * 2)[:-5], "after frame 1", {"XDP_PASS": 1}),
        (pcapng([(ETHERNET, 0, b"")], [(1, 0)]), "interface 1, which is not described", {}),
    ],
    ids=["cooked", "cut off", "empty", "text", "cooked pcapng", "cut pcapng", "no interface"],
)
def test_replay_names_what_is_wrong_with_a_file(unstarted_broker, tmp_path, contents, message, ran):
    (tmp_path / "in.pcap").write_bytes(contents)
    done = unstarted_broker.cli(f"replay {example('pass')} {tmp_path}/in.pcap", check=False)
    assert done.returncode != 0
    assert message in done.stderr
    assert counts(done.stdout) == ran


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{object} {frames} -w {frames}", "would be overwritten"),
        ("{frames} {object}", "is not a BPF object"),
        ("{object}.missing {frames}", "cannot read"),
    ],
)
def test_replay_refuses_the_wrong_files_and_harms_none(
    unstarted_broker, tmp_path, arguments, message
):
    frames = tmp_path / "in.pcap"
    frames.write_bytes(pcap([ip_frame(6)]))
    command = "replay " + arguments.format(object=example("pass"), frames=frames)
    done = unstarted_broker.cli(command, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert frames.read_bytes() == pcap([ip_frame(6)])
