"""`xdp-broker run`: the command runs as it would have, but for the calls that we take."""

import os
import re
import signal
import subprocess
import sys

import pytest
from harness import BUILD, example, wait_until
from harness.commands import execute
from harness.processes import has_ended

CREATE_MAP = "bpftool map create /sys/fs/bpf/{0} type array key 4 value 4 entries 1 name {0}"
both_ways = pytest.mark.parametrize("flags", ["", "--private"])


def map_names(broker):
    return [entry["name"] for entry in broker.status()["maps"]]


def start(broker, flags, script, **options):
    command = broker.command(["run", *flags.split(), "--", "sh", "-c", script])
    return broker.home.start(command, **options)


@pytest.fixture
def compile_c(tmp_path):
    def compile_source(source, flags):
        output = tmp_path / "program"
        execute(f"clang-19 {flags} -x c - -o {output}", stdin=source)
        return output

    return compile_source


@both_ways
def test_status_stdio_and_arguments_are_the_commands(broker, flags):
    script = 'cat; printf "%s|" "$@" >&2; exit 7'
    arguments = ["--help", "--", "[a,b]", "", "status"]
    done = broker.run(["sh", "-c", script, "sh", *arguments], flags=flags, stdin="in", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "in", "--help|--|[a,b]||status|")


@both_ways
def test_signals_reach_the_command_and_its_death_is_ours(broker, flags):
    script = 'trap "echo caught" USR1; echo ready; while :; do sleep 0.02; done'
    process = start(broker, flags, script)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "caught\n"
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM


@both_ways
def test_a_signal_arrives_once_whether_it_is_sent_to_the_process_or_its_group(broker, flags):
    # Real-time signals queue, so none hides behind another. The last says that all have come.
    count = """if True:
        from signal import *
        pthread_sigmask(SIG_BLOCK, [SIGRTMIN, SIGRTMAX])
        print("ready", flush=True)
        print(len(list(iter(lambda: sigwait([SIGRTMIN, SIGRTMAX]), SIGRTMAX))))"""
    command = ["run", *flags.split(), "--", sys.executable, "-c", count]
    process = broker.home.start(broker.command(command))
    assert process.stdout.readline() == "ready\n"
    for send in os.killpg, os.kill, os.killpg:
        send(process.pid, signal.SIGRTMIN)
    process.send_signal(signal.SIGRTMAX)
    assert process.stdout.readline() == "3\n"


@both_ways
def test_the_command_inherits_exactly_the_callers_fds_and_signal_state(unstarted_broker, flags):
    broker = unstarted_broker
    report = [
        "sh",
        "-c",
        "ls /proc/$$/fd; exec grep -E 'Sig(Blk|Ign)|NoNewPrivs' /proc/self/status",
    ]
    caller = ["bash", "-c", 'trap "" HUP; exec 7</dev/null 960</dev/null "$@"', "bash"]
    under_broker = broker.command(["run", *flags.split(), "--", *report])
    assert broker.home.run(caller + under_broker).stdout == broker.home.run(caller + report).stdout


@both_ways
def test_a_pipe_ends_when_the_command_closes_it(unstarted_broker, flags):
    process = start(
        unstarted_broker, flags, "echo last; exec >&-; read -r _", stdin=subprocess.PIPE
    )
    assert process.stdout.read() == "last\n"
    assert process.poll() is None
    process.stdin.close()
    process.wait(30)


def test_a_command_that_cannot_run_gives_the_shells_statuses(broker):
    missing = broker.run("no-such-command", check=False)
    assert missing.returncode == 127
    assert missing.stderr == "xdp-broker: cannot run no-such-command: No such file or directory\n"
    assert broker.run("/etc/passwd", check=False).returncode == 126


def test_the_first_run_starts_a_broker_that_keeps_nothing_of_the_callers(unstarted_broker):
    broker = unstarted_broker
    first = broker.run("sh -c 'exec cat /proc/$$/task/$$/children'")
    assert first.stdout == ""
    assert first.stderr.count("\n") == 1 and "started a broker" in first.stderr
    assert broker.run("true").stderr == ""
    supervisor = broker.status()["pids"]["supervisor"]
    assert os.readlink(f"/proc/{supervisor}/cwd") == "/"
    assert os.getsid(supervisor) == supervisor


def test_concurrent_first_runs_share_one_broker(unstarted_broker):
    broker = unstarted_broker
    names = [f"m{number}" for number in range(6)]
    runs = [broker.start(CREATE_MAP.format(name), stderr=subprocess.PIPE) for name in names]
    notices = "".join(run.communicate(timeout=60)[1] for run in runs)
    assert [run.returncode for run in runs] == [0] * len(names)
    assert notices.count("\n") == 1
    assert sorted(map_names(broker)) == names


def test_a_nested_run_just_runs_the_command(broker):
    inner = ["env", "-i", BUILD / "xdp-broker", "run", "--private", "--", "/bin/sh", "-c"]
    broker.run([*inner, "/usr/sbin/" + CREATE_MAP.format("nested")])
    assert map_names(broker) == ["nested"]


def test_a_child_that_outlives_the_command_is_still_served(broker):
    script = f"exec 3<&0; (read -r _ <&3; {CREATE_MAP.format('orphan')}) &"
    process = start(broker, "", script, stdin=subprocess.PIPE)
    assert process.wait(30) == 0
    process.stdin.close()
    wait_until(lambda: map_names(broker) == ["orphan"], "the orphan's map")
    wait_until(lambda: broker.status()["clients"] == [], "its session to end")


def test_a_thread_of_a_static_program_is_served(broker, compile_c):
    source = """
    #include <linux/bpf.h>
    #include <pthread.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    static void* create(void* unused) {
      union bpf_attr attr = {.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 4,
                             .max_entries = 1, .map_name = "threaded"};
      syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));
      pause();
      return unused;
    }
    int main(void) { pthread_t thread; pthread_create(&thread, 0, create, 0); pause(); }"""
    broker.start([compile_c(source, "-static -pthread")])
    wait_until(lambda: map_names(broker) == ["threaded"], "the thread's map")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the ABIs are x86's")
def test_32_bit_calls_work_but_for_bpf(broker, compile_c):
    source = r"""
    #include <errno.h>
    #include <stdio.h>
    #include <unistd.h>
    static int i386_call(int number) {
      __asm__ volatile("int $0x80" : "+a"(number) : "b"(-1), "c"(0), "d"(0)
                       : "r8", "r9", "r10", "r11");
      return number;
    }
    int main(void) {
      syscall(0x40000000 | 321, -1, 0, 0);
      printf("getpid %d, bpf %d, x32 bpf %d\n", i386_call(20) == getpid(), i386_call(357), -errno);
    }"""
    program = compile_c(source, "")
    if broker.home.run([program], check=False).returncode != 0:
        pytest.skip("this kernel has no 32-bit emulation")
    assert broker.run([program]).stdout == "getpid 1, bpf -38, x32 bpf -38\n"


def test_our_bpffs_stays_in_the_commands_namespace(broker):
    broker.home.run("mount --make-rshared /")
    before = broker.home.run("grep ' /sys' /proc/self/mountinfo").stdout
    broker.run(CREATE_MAP.format("inside"))
    assert broker.home.run("grep ' /sys' /proc/self/mountinfo").stdout == before
    assert "inside" not in broker.home.run("ls /sys/fs/bpf").stdout
    assert "inside" in broker.run("ls /sys/fs/bpf").stdout


@pytest.mark.parametrize(
    ("setup", "entries"),
    [
        ("umount /sys/fs/bpf", None),
        ("mount -t tmpfs none /sys/fs; mkdir -p /sys/fs/a/b; mount -o remount,ro /sys/fs", "a/b"),
        ("mount -t tmpfs -o ro none /sys", None),
    ],
)
def test_bpffs_appears_whatever_sys_looks_like(broker, setup, entries):
    broker.run("mkdir /sys/fs/bpf/ours")
    broker.home.run(["sh", "-ec", setup])
    broker.run(f"ls -d /sys/fs/bpf/ours /sys/fs/{entries or ''}")


def test_a_named_network_namespace_outlives_the_command(broker):
    broker.home.run("mount -t tmpfs none /run")
    broker.run("ip netns add made-inside")
    assert "lo" in broker.home.run("ip -n made-inside link show").stdout


def test_a_private_broker_is_apart_and_has_ended_on_return(broker):
    status = f"{BUILD}/xdp-broker status --json"
    inside = broker.json(["sh", "-c", f"{CREATE_MAP.format('mine')}; {status}"], flags="--private")
    assert [entry["name"] for entry in inside["maps"]] == ["mine"]
    assert map_names(broker) == []
    assert all(has_ended(pid) for pid in inside["pids"].values())
    assert not list(broker.directory.glob("private-*"))


def test_killing_a_private_run_ends_its_command_and_its_broker(unstarted_broker):
    process = start(unstarted_broker, "--private", "echo $$; exec sleep 600")
    command = int(process.stdout.readline())
    process.kill()
    wait_until(lambda: has_ended(command), "the command to end")
    wait_until(lambda: not list(unstarted_broker.directory.glob("private-*")), "the broker to end")


def test_trace_prints_each_call_with_its_arguments_and_why_it_failed(broker, veth):
    trace = broker.run(CREATE_MAP.format("traced"), flags="--trace").stderr
    assert re.search(r'BPF_MAP_CREATE\(type=array, name="traced", key_size=4, .*\) = \d', trace)
    assert re.search(r'BPF_OBJ_PIN\("/sys/fs/bpf/traced", fd=\d+\) = 0', trace)
    bad = CREATE_MAP.format("bad").replace("key 4", "key 3")
    trace = broker.run(bad, flags="--trace", check=False).stderr
    assert re.search(r'BPF_MAP_CREATE\(type=array, name="bad", .*\) = -1 EINVAL', trace)

    attach = f"ip link set dev v0 xdp obj {example('pass')} sec xdp"
    assert re.search(r"IFLA_XDP\(ifindex=\d+, .*\) = 0", broker.run(attach, flags="--trace").stderr)
    refused = broker.run(attach, flags="--trace", check=False).stderr
    assert re.search(r"IFLA_XDP.* = -1 EBUSY \(XDP program already attached", refused)


def test_a_caller_with_many_fds_can_start_a_command(broker):
    # Our own sockets then get numbers that the filter traps.
    fill = (
        "import os, sys\n"
        "while (fd := os.open('/', 0)) < 960: os.set_inheritable(fd, True)\n"
        "os.execvp(sys.argv[1], sys.argv[1:])"
    )
    command = [sys.executable, "-c", fill, *broker.command("run -- echo ran")]
    assert broker.home.run(command, timeout=20).stdout == "ran\n"


def as_service(broker, script, capabilities="+bpf,+net_admin", prefix="unshare --mount"):
    """As a unit with User= starts it. The build may lie where only root can look."""
    user = f"setpriv --reuid=1234 --inh-caps={capabilities} --ambient-caps={capabilities}"
    start = f'exec {prefix} {user} /proc/self/fd/9 run -- sh -ec "$2" 9<"$0" 8<"$1"'
    command = ["sh", "-c", start, BUILD / "xdp-broker", example("drop"), script]
    return broker.home.run(["env", f"XDP_BROKER_DIR={broker.directory}", *command], check=False)


def test_a_service_with_cap_bpf_loads_pins_and_attaches(broker, veth):
    done = as_service(
        broker,
        """bpftool prog load /proc/self/fd/8 /sys/fs/bpf/guard
           bpftool net attach xdp pinned /sys/fs/bpf/guard dev v0""",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not veth.peer.ping(veth.address, timeout=1)
    assert broker.status()["ports"][0]["counters"]["verdicts"]["drop"] > 0
    assert broker.run("stat -c %u /sys/fs/bpf/guard").stdout == "1234\n"
    assert "guard" not in broker.home.run("ls /sys/fs/bpf").stdout


def test_a_service_gets_no_more_than_its_own_rights(broker):
    load = "bpftool prog load /proc/self/fd/8 /sys/fs/bpf/guard"
    assert "Operation not permitted" in as_service(broker, load, "+bpf").stderr
    assert "sudo" in as_service(broker, "true", "+net_admin").stderr
    knock = (
        "import socket, sys; s = socket.socket(1, 5); s.connect(sys.argv[1]); print(s.recv(999))"
    )
    stranger = ["setpriv", "--reuid=1234", "/usr/bin/python3", "-c", knock]
    assert "needs CAP_BPF" in broker.home.run([*stranger, broker.directory / "services"]).stdout

    mounts = broker.home.run("cat /proc/self/mountinfo").stdout
    assert "PrivateMounts=yes" in as_service(broker, "true", prefix="").stderr
    assert broker.home.run("cat /proc/self/mountinfo").stdout == mounts
