"""What an operator is told about an interface, and what a port leaves on the host."""

import re
import subprocess

from harness import connect, example, wait_until
from traffic import attach, frame_socket, numbered_frame, port

BIND_XSK = """
import ctypes, mmap, socket, struct, sys
xsk, memory = socket.socket(44, socket.SOCK_RAW), mmap.mmap(-1, 4096)
address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
xsk.setsockopt(283, 4, struct.pack("QQII", address, 4096, 4096, 0))
for ring in 2, 5, 6:
    xsk.setsockopt(283, ring, 1)
place = struct.pack("HHIII", 44, 0, socket.if_nametoindex("v0"), 0, 0)
assert ctypes.CDLL(None).bind(xsk.fileno(), place, len(place)) == 0
print("bound", flush=True)
sys.stdin.read()
"""


def hook_finding(broker):
    return re.search(r"^(\w+) +v0 hook +(.*)$", broker.cli("doctor v0", check=False).stdout, re.M)


def names(listing):
    return [link["ifname"] for link in listing]


def test_doctor_tells_what_holds_an_interface(broker, host, veth):
    assert hook_finding(broker).groups() == ("ok", "free")
    host.run(f"ip link set dev v0 xdp obj {example('drop')} sec xdp")
    grade, text = hook_finding(broker).groups()
    assert grade == "PROBLEM"
    host.run(re.search("`(.*)`", text)[1])
    attach(broker, "v0", example("drop"))
    assert hook_finding(broker).groups() == ("ok", "xdp-broker has it")


def test_doctor_sees_another_programs_socket(unstarted_broker, host, veth):
    holder = host.start(["/usr/bin/python3", "-Sc", BIND_XSK], stdin=subprocess.PIPE)
    assert holder.stdout.readline() == "bound\n"
    assert "AF_XDP socket" in hook_finding(unstarted_broker)[2]


def test_the_log_says_why_a_port_is_slow(broker, veth):
    attach(broker, "v0", example("pass"))
    attach(broker, "lo", example("pass"))
    assert "copying: veth has no zero-copy" in broker.log()
    assert "lo: falls back to generic mode: Underlying driver does not" in broker.log()


def test_the_pass_device_is_repaired_and_goes_with_the_last_port(broker, host, peer, veth):
    before = host.run("ethtool -k lo").stdout
    for name in "v0", "lo":
        attach(broker, name, example("pass"))
    assert names(host.json("ip -j link")) == ["lo", "v0", "xb_pass0"]
    assert names(broker.json("ip -j link")) == ["lo", "v0"]
    assert "xb_pass0" not in host.run("ip -6 route show table all").stdout
    for damage in "set xb_pass0 down", "del xb_pass0":
        host.run(f"ip link {damage}")
        assert peer.ping(veth.address)

    for name in "v0", "lo":
        broker.run(f"ip link set dev {name} xdp off")
    wait_until(lambda: names(host.json("ip -j link")) == ["lo", "v0"], "the device to go")
    assert host.run("ethtool -k lo").stdout == before


def test_losses_are_counted_beside_an_egress_chain(broker, host, peer, veth, compile_bpf):
    connect(host, peer, 1)
    host.run("ip link set v2 mtu 1280")
    host.run(
        "nft -f -",
        stdin="table netdev t { chain c { type filter hook egress device v2 priority 0; drop; }; }",
    )
    index = host.json("ip -j link show v2")[0]["ifindex"]
    source = f"""SEC("xdp") int by_size(struct xdp_md* ctx) {{
        __u32 size = ctx->data_end - ctx->data;
        return size < 300 ? XDP_PASS : bpf_redirect(size == 300 ? 999 : {index}, 0);
    }}"""
    attach(broker, "v0", compile_bpf(source))
    with frame_socket(peer, "v1") as wire, frame_socket(peer, "v3") as far_end:
        for size in 300, 1400, 400:
            wire.send(numbered_frame(0, size))
        assert far_end.recv(2000) == numbered_frame(0, 400)
    drops = port(broker, "v0")["counters"]["drops"]
    assert (drops["bad_redirect"], drops["too_large"]) == (1, 1)
