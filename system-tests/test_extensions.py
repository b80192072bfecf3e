"""Extensions of libxdp's dispatcher, when things go wrong and when they move the packet."""

import os
import shutil
import signal

import pytest
from harness import BUILD, RESTARTS, example, wait_until

PUSHES_A_TAG = """
#include <xdp/xdp_helpers.h>
struct { __uint(priority, 10); __uint(XDP_PASS, 1); } XDP_RUN_CONFIG(push);

SEC("xdp") int push(struct xdp_md* ctx) {
  if (bpf_xdp_adjust_head(ctx, -8)) return XDP_ABORTED;
  __u64* tag = (void*)(long)ctx->data;
  if ((void*)(tag + 1) > (void*)(long)ctx->data_end) return XDP_ABORTED;
  *tag = 77;
  return XDP_PASS;
}
"""

POPS_THE_TAG = """
SEC("xdp") int pop(struct xdp_md* ctx) {
  __u64* tag = (void*)(long)ctx->data;
  if ((void*)(tag + 1) > (void*)(long)ctx->data_end || *tag != 77) return XDP_DROP;
  return bpf_xdp_adjust_head(ctx, 8) ? XDP_ABORTED : XDP_PASS;
}
"""


@pytest.mark.parametrize("killed", [None, "broker", "dataplane"])
def test_an_unlinked_extension_stops_with_no_compiler(unstarted_broker, veth, tmp_path, killed):
    broker = unstarted_broker
    for name in "xdp-broker", "xdp-broker-dataplane", "xdp-broker-jit":
        shutil.copy(BUILD / name, tmp_path)
    broker.process = broker.home.start(
        f"env XDP_BROKER_DIR={broker.directory} {tmp_path}/xdp-broker serve"
    )
    wait_until(broker.answers, "the broker", timeout=30)
    broker.run(f"xdp-loader load v0 {example('drop')}")
    assert not veth.peer.ping(veth.address, timeout=1)

    # The next supervisor finds no compiler.
    (tmp_path / "xdp-broker-jit").unlink()
    broker.cli("restart")
    pids = broker.status()["pids"]

    broker.run(["sh", "-c", "rm /sys/fs/bpf/xdp/dispatch-*/prog0-link"])
    if killed:
        os.kill(pids[killed], signal.SIGKILL)
    wait_until(lambda: veth.peer.ping(veth.address, timeout=1), "the dispatcher's own verdict")
    assert [port["program_id"] is not None for port in broker.status()["ports"]] == [True]


@pytest.mark.parametrize("process", RESTARTS)
def test_a_dispatcher_keeps_its_extensions(broker, veth, process):
    broker.run(f"xdp-loader load v0 {example('pass')} {example('drop')}")
    before = broker.run("xdp-loader status").stdout
    broker.restart(process)
    assert broker.run("xdp-loader status").stdout == before
    assert not veth.peer.ping(veth.address, timeout=1)


def test_extensions_move_the_packet_though_the_dispatcher_does_not(broker, veth, compile_bpf):
    broker.run(f"xdp-loader load v0 {compile_bpf(POPS_THE_TAG, 'pop')}")
    assert not veth.peer.ping(veth.address, timeout=1)
    broker.run(f"xdp-loader load v0 {compile_bpf(PUSHES_A_TAG, 'push')}")
    wait_until(lambda: veth.peer.ping(veth.address, timeout=1), "a frame that was moved and back")
