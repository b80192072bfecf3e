"""Ports through `restart` with other settings, and through a kill of every process."""

import os
import struct

import pytest
from harness import connect, example, wait_until
from moves import arrivals_in, bring, drain, dropped_in, needs_inherited_sockets
from survivors import steady_traffic
from traffic import COUNTER, attach, cable, counts_by_cpu, frame_socket, port

CPUS = sorted(os.sched_getaffinity(0))[:2]


@pytest.fixture
def configure(unstarted_broker, tmp_path):
    """Starts the broker with these settings, or restarts it."""
    config = tmp_path / "config.toml"

    def apply(text, **options):
        config.write_text(text)
        if unstarted_broker.process and unstarted_broker.process.poll() is None:
            return unstarted_broker.cli("restart", **options)
        return unstarted_broker.serve(f"--config {config}")

    return apply


def link(where, name):
    return where.json(f"ip -j address show {name}")[0]


def names(where):
    return [each["ifname"] for each in where.json("ip -j link")]


@needs_inherited_sockets
@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_queues_go_to_other_workers_and_lose_nothing(
    unstarted_broker, configure, host, peer, veth, compile_bpf
):
    broker, second = unstarted_broker, connect(host, peer, 1)
    configure(f'cpus = "{CPUS[0]}"')
    broker.run(
        f"bpftool prog load {compile_bpf(COUNTER.replace('VERDICT', 'XDP_TX'))} /sys/fs/bpf/p"
    )
    for name in "v0", "v2":
        broker.run(f"ip link set dev {name} xdp pinned /sys/fs/bpf/p")
    with frame_socket(peer, "v1") as one, frame_socket(peer, "v3") as other:
        with steady_traffic(veth) as sent, steady_traffic(second) as sent_too:
            for cpus in CPUS, CPUS, CPUS[:1]:
                configure(f'cpus = "{",".join(map(str, cpus))}"')
                before = counts_by_cpu(broker)
                wait_until(
                    lambda b=before, c=cpus: all(counts_by_cpu(broker)[cpu] > b[cpu] for cpu in c),
                    "each worker to have a queue",
                )
        for wire, (count,) in (one, sent), (other, sent_too):
            numbers = [struct.unpack_from("!I", wire.recv(100), 14)[0] for _ in range(count)]
            assert numbers == list(range(count))


@pytest.mark.parametrize("by_systemd", [False, True])
def test_fail_open_passes_nothing_in_a_restart_and_all_after_a_kill(
    unstarted_broker, configure, host, peer, veth, compile_bpf, by_systemd
):
    broker = unstarted_broker
    if by_systemd:
        broker.use_service_manager()
    configure("")
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")))
    with frame_socket(host, "v0") as stack, steady_traffic(veth):
        for setting in "true", "true", "false", "true":
            if by_systemd:
                broker.process.terminate()
                broker.process.wait(30)
            configure(f"fail_open = {setting}")
        before = sum(counts_by_cpu(broker))
        wait_until(lambda: sum(counts_by_cpu(broker)) > before, "the program")
        assert drain(stack) == []
        broker.kill_all()
        assert stack.recv(100)

        configure("fail_open = false")
        broker.kill_all()
        drain(stack)
        stack.settimeout(0.2)
        with pytest.raises(TimeoutError):
            stack.recv(100)


def test_an_interface_is_found_after_moves_while_no_process_ran(
    broker, peer, new_namespace, compile_bpf
):
    first, last = new_namespace(), new_namespace()
    connect(first, peer)
    attach(broker, "v0", compile_bpf(COUNTER.replace("VERDICT", "XDP_DROP")), where=first)
    broker.kill_all()
    bring("v0", first, last)
    first.close()
    with arrivals_in(last) as stack, frame_socket(peer, "v1") as wire:
        broker.serve()
        wait_until(lambda: dropped_in(broker, last, wire), "the program")
        assert drain(stack) == []


def test_stop_undoes_everything_with_no_process_left(
    unstarted_broker, configure, host, veth, new_namespace
):
    def state_of_lo():
        commands = "ethtool -k lo", "grep -r . /proc/sys/net/ipv4/conf/lo", "ip link show lo"
        return [host.run(command).stdout for command in commands]

    broker, other, before = unstarted_broker, new_namespace(), state_of_lo()
    configure('[ports]\ndp0 = "net_null0"')
    for name in "lo", "v0", "dp0":
        attach(broker, name, example("drop"))
    broker.kill_all()
    for name in "v0", "dp0":
        bring(name, host, other)
    broker.cli("stop")
    assert state_of_lo() == before
    assert (names(host), names(other)) == (["lo"], ["lo", "v0"])
    assert "xdp" not in other.json("ip -j link show v0")[0]


def test_a_dpdk_port_keeps_its_interface_whatever_ends_or_changes(
    unstarted_broker, configure, host, peer
):
    broker = unstarted_broker
    wired = cable(host, peer, 0).partition("=")[2]
    configure(f'[ports]\ndp0 = "{wired}"')
    host.run("ip address add 10.0.0.1/24 dev dp0")
    host.run("sysctl net.ipv4.icmp_echo_ignore_all=1")
    attach(broker, "dp0", example("ping_responder"))
    index = link(host, "dp0")["ifindex"]

    def still_answers():
        assert link(host, "dp0")["ifindex"] == index
        assert link(host, "dp0")["addr_info"][0]["local"] == "10.0.0.1"
        assert peer.ping("10.0.0.1")
        return port(broker, "dp0")["counters"]["verdicts"]["tx"]

    answered = still_answers()
    configure(f'[ports]\nalso = "net_pcap0,tx_pcap=/dev/null"\ndp0 = "{wired}"')
    assert still_answers() > answered
    broker.kill_all()
    configure(f'[ports]\ndp0 = "{wired}"')
    still_answers()
    wait_until(lambda: "also" not in names(host), "the dropped port to go")

    refused = configure("", check=False)
    assert refused.returncode != 0
    assert "the port dp0, which has a program attached" in refused.stderr
    still_answers()

    configure(f'[ports]\ndp0 = "{cable(host, peer, 1).partition("=")[2]}"')
    assert link(host, "dp0")["address"] == link(host, "v2")["address"]
    assert broker.json("ip -d -j link show dp0")[0]["xdp"]["prog"]["id"]
    broker.cli("stop")
    assert "dp0" not in names(host)


def test_nobody_else_can_open_the_tap_of_a_dead_broker(unstarted_broker, configure, host):
    configure('[ports]\ndp0 = "net_null0"')
    attach(unstarted_broker, "dp0", example("drop"))
    unstarted_broker.kill_all()
    assert host.json("ip -d -j link show dp0")[0]["linkinfo"]["info_data"]["user"] == "root"
