"""`xdp-broker restart`, and systemd's. RESTARTS=100 makes the run under traffic longer."""

import os
import signal
import socket
import struct
import urllib.request
from pathlib import Path

import pytest
from harness import example, wait_until
from harness.commands import replace_executable
from harness.processes import descendants_of, has_ended, thread_names
from survivors import PINS, Client, furnish, steady_traffic, view
from traffic import COUNTER, attach, counts_by_cpu, frame_socket, port

RESTARTS = int(os.environ.get("RESTARTS", "10"))
PROCESSES = "supervisor", "broker", "dataplane"


def builds_of(broker):
    """Of the supervisor, the broker and the dataplane, as they run."""
    pids = broker.status()["pids"]
    codes = [Path(f"/proc/{pids[name]}/exe").read_bytes() for name in PROCESSES]
    return {code.partition(b"xdp-broker build ")[2][:16].decode().lstrip("0") for code in codes}


def restart_as_systemd_does(broker, arguments=""):
    broker.process.terminate()
    assert broker.process.wait(30) == 0
    broker.serve(arguments)


@pytest.fixture(params=["command", "systemd"])
def restart(request, unstarted_broker):
    """Has a broker running, too."""
    if request.param == "systemd":
        unstarted_broker.use_service_manager()
    unstarted_broker.serve()
    if request.param == "systemd":
        return lambda: restart_as_systemd_does(unstarted_broker)
    return lambda: unstarted_broker.cli("restart")


def test_restarts_under_traffic_lose_no_frame_no_count_and_no_call(
    restart, unstarted_broker, veth, compile_bpf
):
    broker = unstarted_broker
    attach(broker, "v0", compile_bpf("#define VERDICT XDP_PASS\n" + COUNTER))
    stack = frame_socket(veth.host, "v0")
    stack.setsockopt(socket.SOL_SOCKET, 33, 512 << 20)  # SO_RCVBUFFORCE
    writer = Client(broker)
    writer("(fd := create(entries=1 << 22, flags=1))")
    # A call that is repeated gives EEXIST, and one that is cut short EINTR.
    writer.begin(
        "next((key, result) for key in range(1 << 22) "
        "if (result := update(fd, key, key, 1)) or select.select([0], [], [], 0.001)[0])"
    )
    with steady_traffic(veth) as sent:
        for _ in range(RESTARTS):
            old = broker.status()["pids"]
            restart()
            assert has_ended(old["broker"])
            wait_until(lambda old=old: has_ended(old["dataplane"]), "the old dataplane to end")
    keys, result = writer("0")
    assert (result, writer.result()) == (0, 0)
    assert writer(f"[key for key in range({keys}) if lookup(fd, key) != key]") == []

    numbers = [struct.unpack_from("!I", stack.recv(100), 14)[0] for _ in range(sent[0])]
    assert sorted(numbers) == list(range(sent[0]))
    assert sum(counts_by_cpu(broker)) == sent[0]
    assert port(broker, "v0")["counters"]["verdicts"]["pass"] >= sent[0]
    print(f"{RESTARTS} restarts, {sent[0]} frames, {keys} updates")


def test_objects_pins_and_attachments_stay_as_they_are(restart, unstarted_broker, veth):
    furnish(unstarted_broker, veth)
    before = view(unstarted_broker)
    restart()
    assert view(unstarted_broker) == before
    assert not veth.peer.ping(veth.address, timeout=1)


def test_a_client_keeps_its_files_mounts_and_waits(
    restart, unstarted_broker, veth, compile_bpf, tmp_path
):
    broker = unstarted_broker
    program = compile_bpf("""
        struct {
          __uint(type, BPF_MAP_TYPE_RINGBUF);
          __uint(max_entries, 1 << 16);
          __uint(pinning, LIBBPF_PIN_BY_NAME);
        } ring SEC(".maps");
        struct {
          __uint(type, BPF_MAP_TYPE_ARRAY);
          __uint(max_entries, 1);
          __uint(pinning, LIBBPF_PIN_BY_NAME);
          __type(key, int);
          __type(value, int);
        } printed SEC(".maps");
        SEC("xdp") int tell(struct xdp_md* ctx) {
          struct ethhdr* ethernet = frame_start(ctx);
          __u64 record = 7;
          if ((void*)(ethernet + 1) <= frame_end(ctx) && ethernet->h_proto == bpf_htons(0x88b5))
            bpf_ringbuf_output(&ring, &record, 8, 0);
          return XDP_DROP;
        }""")
    client = Client(broker)
    assert client(f"(attached := link('{program}', 'v0'))") > 0
    client("(ring := libbpf.bpf_obj_get(b'/sys/fs/bpf/ring'))")
    client("(records := mmap.mmap(ring, 8192, prot=mmap.PROT_READ, offset=4096))")
    client("(waiter := select.epoll()).register(ring, select.EPOLLIN)")
    client("(text := os.open('/sys/fs/bpf/printed', os.O_RDONLY))")
    assert client(f"os.system('mount -t bpf bpf {tmp_path}')") == 0
    assert client(f"libbpf.bpf_obj_pin(attached, b'{tmp_path}/link')") == 0
    client("os.close(attached)")
    client("(routes := socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)).bind((0, 0x10))")
    client.begin("[len(routes.recv(4096)) > 0, len(waiter.poll(30)), records[4096 + 8]]")

    restart()
    veth.host.run("ip address add 192.0.2.1/32 dev lo")
    with steady_traffic(veth):
        assert client.result() == [True, 1, 7]
    assert "0: 0" in client("os.read(text, 4096).decode()")
    assert client(f"os.listdir('{tmp_path}')") == ["link"]
    client(f"os.unlink('{tmp_path}/link')")
    assert broker.status()["ports"] == []
    client.close()
    broker.run("rm /sys/fs/bpf/ring /sys/fs/bpf/printed")
    wait_until(lambda: broker.status()["maps"] == [], "the maps to go with the client")


def test_restart_applies_the_whole_config(unstarted_broker, veth, tmp_path):
    broker, config = unstarted_broker, tmp_path / "config.toml"
    config.write_text('metrics = "127.0.0.1:9464"')
    broker.serve(f"--config {config}")
    furnish(broker, veth)
    cpu = max(os.sched_getaffinity(0))
    config.write_text(f'cpus = "{cpu}"\nmetrics = "0.0.0.0:9464"\nfail_open = true')
    broker.cli("restart")
    assert f"worker/{cpu}" in thread_names(broker.status()["pids"]["dataplane"])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with veth.host.entered(), opener.open(f"http://{veth.address}:9464/metrics") as page:
        assert "xdp_broker_healthy 1" in page.read().decode()
    assert not veth.peer.ping(veth.address, timeout=1)
    broker.kill_all()
    assert veth.peer.ping(veth.address)


def test_an_upgrade_takes_effect_at_restart_and_not_before(unstarted_broker, veth, tmp_path):
    broker = unstarted_broker
    broker.install(tmp_path / "bin", "a")
    broker.serve()
    furnish(broker, veth)
    before, client = view(broker), Client(broker)
    assert client("update(fd := create(), 1, 2)") == 0
    broker.install(tmp_path / "bin", "b")
    broker.restart("dataplane")
    broker.restart("broker")
    assert builds_of(broker) == {"a"}
    assert "return value" in run_new_program(broker, "pass")

    broker.cli("restart")
    assert builds_of(broker) == {"b"}
    assert broker.status()["pids"]["supervisor"] == broker.process.pid
    assert client("lookup(fd, 1)") == 2
    client.close()
    assert "return value" in run_new_program(broker, "ping_responder")
    assert view(broker)[1:] == before[1:]


def run_new_program(broker, name):
    """It needs the compiler."""
    script = f"""bpftool prog load {example(name)} {PINS}/new
        head -c 64 /dev/zero | bpftool prog run pinned {PINS}/new data_in -; rm {PINS}/new"""
    return broker.run(["sh", "-ec", script]).stdout.lower()


SAYS_ITS_BUILD = (
    '#!/bin/sh\n[ "$1" != --build ] || exec "$(dirname "{0}")/xdp-broker-jit" --build\n'
)
BROKEN = {
    "no command": ("xdp-broker", None, "No such file"),
    "half a command": ("xdp-broker", "\x7fELF", "Exec format error"),
    "another program": ("xdp-broker", "#!/bin/sh\n", "no xdp-broker that can take over"),
    "a command that fails": ("xdp-broker", "#!/bin/sh\necho no libfoo; exit 127", "no libfoo"),
    "no dataplane": ("xdp-broker-dataplane", None, "No such file"),
    "a stale compiler": ("xdp-broker-jit", "#!/bin/sh\necho old", "install all parts of one build"),
    "a dataplane that crashes": ("xdp-broker-dataplane", SAYS_ITS_BUILD + "kill -11 $$", "SIGSEGV"),
}


@pytest.mark.parametrize(("name", "code", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_build_leaves_the_old_one_serving(
    unstarted_broker, veth, compile_bpf, tmp_path, name, code, message
):
    broker, file = unstarted_broker, tmp_path / "bin" / name
    broker.install(file.parent, "a")
    broker.serve()
    attach(broker, "v0", compile_bpf("#define VERDICT XDP_DROP\n" + COUNTER))
    client = Client(broker)
    assert client("update(fd := create(), 1, 2)") == 0
    broker.install(file.parent, "b")
    file.unlink()
    if code is not None:
        replace_executable(file, code.format(file).encode())

    with steady_traffic(veth) as sent:
        refused = broker.cli("restart", check=False)
    assert refused.returncode == 1
    assert message in refused.stderr
    assert builds_of(broker) == {"a"}
    assert client("lookup(fd, 1)") == 2
    wait_until(lambda: sum(counts_by_cpu(broker)) == sent[0], "every frame to be counted")
    broker.install(file.parent, "c")
    broker.cli("restart")
    assert builds_of(broker) == {"c"}


BAD_CONFIGS = {
    "cpus = [": "config.toml",
    'metrics = "192.0.2.1:9464"': "cannot listen on 192.0.2.1:9464",
    '[ports]\ndp0 = "net_nothing0"': "net_nothing0",
}


@pytest.mark.parametrize(("text", "message"), BAD_CONFIGS.items())
def test_a_bad_config_leaves_the_old_one_in_force(unstarted_broker, veth, tmp_path, text, message):
    broker, config = unstarted_broker, tmp_path / "config.toml"
    config.write_text("")
    broker.serve(f"--config {config}")
    furnish(broker, veth)
    before = view(broker)
    config.write_text(text)
    refused = broker.cli("restart", check=False)
    assert refused.returncode == 1
    assert message in refused.stderr
    assert broker.status()["healthy"]
    assert view(broker) == before
    assert "dp0" not in veth.host.run("ip link").stdout


def test_under_systemd_a_bad_config_fails_one_start_and_the_next_falls_back(
    unstarted_broker, veth, tmp_path
):
    broker, config = unstarted_broker, tmp_path / "config.toml"
    manager = broker.use_service_manager()
    config.write_text("")
    broker.serve(f"--config {config}")
    furnish(broker, veth)
    before = view(broker)
    config.write_text("cpus = [")
    broker.process.terminate()
    broker.process.wait(30)
    assert broker.launch(f"--config {config}").wait(30) == 1
    broker.serve(f"--config {config}")
    assert view(broker) == before
    wait_until(lambda: "config.toml" in manager.last("STATUS"), "systemd to be told why")


@pytest.mark.parametrize("flags", ["", "--private"])
def test_a_broker_that_run_started_restarts_too(unstarted_broker, veth, flags):
    broker = unstarted_broker
    script = f"""ip link set dev v0 xdp obj {example("drop")} sec xdp
        {broker.executable} restart; ip link show v0; {broker.executable} status --json"""
    output = broker.run(["sh", "-ec", script], flags=flags).stdout
    assert "prog/xdp" in output
    if not flags:
        supervisor = broker.status()["pids"]["supervisor"]
        assert len(descendants_of(supervisor)) == 2
        os.kill(supervisor, signal.SIGTERM)
        wait_until(lambda: has_ended(supervisor), "it to end")
    assert veth.peer.ping(veth.address)
