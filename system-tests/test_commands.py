"""What an operator sees: help, errors, status, top, metrics, trace, dump and doctor."""

import http.client
import os
import re
import shutil
import signal
import socket

import pytest
from harness import BUILD, ROOT, example, wait_until
from harness.commands import execute

COMMAND = BUILD / "xdp-broker"


def send_datagrams(veth, count):
    with veth.peer.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for _ in range(count):
            sender.sendto(b"x", (veth.address, 9))


@pytest.fixture
def dropping(unstarted_broker, veth, compile_bpf):
    """A broker whose program has dropped 10 datagrams, and passes all else."""
    program = compile_bpf("""
        SEC("xdp") int drop_udp(struct xdp_md* ctx) {
          struct packet packet;
          struct flow flow;
          if (!parse_ipv4(ctx, &packet) || !parse_flow(&packet, &flow)) return XDP_PASS;
          bpf_printk("dropping %d", 7);
          return XDP_DROP;
        }""")
    broker = unstarted_broker
    broker.serve("--metrics 9464")
    broker.run(f"ip link set dev v0 xdp obj {program} sec xdp")
    send_datagrams(veth, 10)
    wait_until(lambda: broker.status()["ports"][0]["counters"]["verdicts"]["drop"] == 10)
    return broker


def scrape(namespace, path):
    connection = http.client.HTTPConnection("127.0.0.1")
    connection.sock = namespace.socket(socket.AF_INET, socket.SOCK_STREAM)
    connection.sock.connect(("127.0.0.1", 9464))
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_every_subcommand_has_an_example_and_is_documented():
    subcommands = re.findall(r"^  ([a-z][a-z-]+)  ", execute([COMMAND, "--help"]).stdout, re.M)
    assert {"run", "serve", "status", "stop", "doctor", "oci-patch"} <= set(subcommands)
    manual = (ROOT / "packaging/xdp-broker.8").read_text().replace("\\-", "-")
    reference = (ROOT / "docs/commands.md").read_text()
    for subcommand in subcommands:
        text = execute([COMMAND, subcommand, "--help"]).stdout
        assert f"Example:\n  xdp-broker {subcommand}" in text
        assert execute([COMMAND, "help", subcommand]).stdout == text
        for word in [subcommand, *re.findall(r"^  (?:-[^h],)?(--[a-z-]+)", text, re.M)]:
            assert word in manual and word in reference


def test_the_compatibility_page_is_current():
    page = (ROOT / "docs/compatibility.md").read_text()
    cure = "run `build/xdp-broker compatibility > docs/compatibility.md`"
    assert execute([COMMAND, "compatibility"]).stdout == page, cure


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("status", 1, "no broker answers"),
        ("stop", 1, "no broker answers"),
        ("top", 1, "no broker answers"),
        ("trace", 1, "no broker answers"),
        ("dump 1", 1, "no broker answers"),
        ("capture -i lo", 1, "no broker answers"),
        ("capture -i l0", 1, "did you mean lo?"),
        ("doctor l0", 1, "did you mean lo?"),
        ("serve --config /no/such/file", 1, "cannot read the config file"),
        ("serve --metrics 192.0.2.1:9464", 1, "cannot listen on 192.0.2.1:9464"),
        ("serve --check --trust /", 1, "cannot read the key /: Is a directory"),
        ("oci-patch /no/such/file", 1, "cannot read /no/such/file"),
        ("run", 125, "needs a command"),
        ("run --privat true", 2, "xdp-broker run --help"),
        ("stauts", 2, "did you mean status?"),
        ("", 2, "xdp-broker --help"),
    ],
)
def test_a_mistake_gives_one_line(unstarted_broker, arguments, status, message):
    done = unstarted_broker.cli(arguments, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert message in done.stderr


def test_only_root_is_served(broker):
    others = "status", "stop", "top", "trace", "dump 1", "capture -i lo", "replay a b"
    for arguments in "run true", "run --private true", "serve", *others:
        # The build may lie where only root can look, so the command comes as an open file.
        script = 'exec setpriv --reuid=1234 /proc/self/fd/9 "$@" 9<"$0"'
        command = ["sh", "-c", script, COMMAND, *arguments.split()]
        done = broker.home.run(["env", f"XDP_BROKER_DIR={broker.directory}", *command], check=False)
        assert done.returncode != 0
        assert done.stderr.count("\n") == 1 and "sudo" in done.stderr
    assert broker.answers()


def test_status_and_dump_show_the_program_and_its_frames(dropping):
    status = dropping.status()
    [port], [program] = status["ports"], status["programs"]
    assert (port["name"], port["kind"], port["program_id"]) == ("v0", "af_xdp", program["id"])
    assert (program["name"], program["type"]) == ("drop_udp", "xdp")
    assert program["compiled_from"] == "bytecode"
    text = dropping.cli("status").stdout
    assert re.search(rf"^v0 .* up .* {program['id']} drop_udp +AF_XDP native, copy", text, re.M)
    assert re.search(r"^v0 +all +\d+ +\d+ +10 ", text, re.M)

    ir, _, machine_code = dropping.cli(f"dump {program['id']}").stdout.partition("; Machine code")
    assert "define " in ir and "ret" in machine_code
    assert "there is no program 999" in dropping.cli("dump 999", check=False).stderr


def test_top_shows_rates_rather_than_totals(dropping, veth):
    top = dropping.home.start(dropping.command("top --interval 0.2"))
    rates = (line.split()[4] for line in top.stdout if line.startswith("v0"))
    assert next(rates) == "0"
    send_datagrams(veth, 20)
    assert any(rate != "0" for rate, _ in zip(rates, range(50), strict=False))


def test_metrics_are_on_loopback_and_survive_the_broker(dropping):
    assert "127.0.0.1:9464" in dropping.home.run("ss -ltn").stdout
    assert scrape(dropping.home, "/")[0] == 404
    for _ in range(2):
        code, text = scrape(dropping.home, "/metrics")
        assert code == 200
        assert re.search(r'^xdp_broker_verdicts_total{port="v0",.*verdict="drop"} 10$', text, re.M)
        os.kill(dropping.status()["pids"]["broker"], signal.SIGKILL)
        assert dropping.answers()


@pytest.mark.skipif(not shutil.which("promtool"), reason="scripts/test provides promtool")
def test_promtool_accepts_the_metrics(dropping):
    execute("promtool check metrics", stdin=scrape(dropping.home, "/metrics")[1])


def test_trace_follows_programs_across_a_restart_and_ends_with_the_broker(dropping, veth):
    trace = dropping.home.start(dropping.command("trace"))
    for _ in range(10):
        assert trace.stdout.readline().endswith("dropping 7\n")
    os.kill(dropping.status()["pids"]["broker"], signal.SIGKILL)
    dropping.status()
    send_datagrams(veth, 1)
    assert trace.stdout.readline().endswith("dropping 7\n")
    dropping.cli("stop")
    assert trace.wait(30) == 0


def test_doctor_passes_a_good_host_and_names_the_cure_for_a_bad_one(unstarted_broker, veth):
    veth.host.run("ip link set v0 mtu 9000 down")
    report = unstarted_broker.cli("doctor v0").stdout
    assert re.search(r"^ok +v0 driver +veth$", report, re.M)
    assert "ip link set dev v0 up" in report and "xdp.frags" in report
    for cure in re.findall(r"`(ethtool -K .*)`", report):  # Before Linux 6.8.
        veth.host.run(cure)
    assert re.search(r"^ok +v0 VLAN", unstarted_broker.cli("doctor v0").stdout, re.M)

    veth.host.run("ip tuntap add tun0 mode tun")
    assert "not Ethernet" in unstarted_broker.cli("doctor tun0", check=False).stderr

    veth.host.run("mount -t tmpfs none /dev")
    done = unstarted_broker.cli("doctor", check=False)
    assert done.returncode == 1
    assert re.search(r"^PROBLEM +FUSE .*modprobe fuse", done.stdout, re.M)


def test_status_shows_why_calls_were_refused_and_no_routine_probe(broker, veth):
    attach = f"ip link set dev v0 xdp obj {example('drop')} sec xdp"
    for _ in range(3):
        broker.run(attach, check=False)
    calls = "for command in 37, 36, 36: ctypes.CDLL(None).syscall(321, command, bytes(8), 8)"
    broker.run(["/usr/bin/python3", "-Sc", f"import ctypes\n{calls}"])
    newest, older = broker.status()["refusals"]
    assert (newest["call"], newest["errno"], newest["count"]) == (
        "BPF_PROG_STREAM_READ_BY_FD",
        "EOPNOTSUPP",
        1,
    )
    assert (older["reason"], older["count"]) == ("XDP program already attached", 2)
    assert newest["reason"] in broker.cli("status").stdout
    assert broker.log().count("BPF_TOKEN_CREATE") == 1
