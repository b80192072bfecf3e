"""The examples on a real interface, attached with plain `ip`."""

from harness import example


def test_the_ping_responder_answers_as_it_does_in_the_kernel(veth):
    veth.accept_xdp_frames()
    veth.peer.run("ip neighbour add 10.0.0.99 lladdr 02:00:00:00:00:01 dev v1")
    veth.host.run(f"ip link set dev v0 xdp obj {example('ping_responder')} sec xdp")
    assert veth.peer.ping("10.0.0.99")
