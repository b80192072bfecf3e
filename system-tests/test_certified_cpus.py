"""A verdict on a program that asks for its CPU holds only for as many CPUs as the verifier had."""

import os
import sys

import pytest
from harness import ROOT, wait_until
from test_store import WITHOUT_BPF

RELEASED = ROOT / "system-tests/released"
OWN_CPUS = os.sysconf("SC_NPROCESSORS_CONF")


def serve_with_cpus(broker, directory, cpus, arguments, wrapper=()):
    possible = directory / "possible"
    possible.write_text(f"0-{cpus - 1}\n")
    pretend = f'mount --bind {possible} /sys/devices/system/cpu/possible && exec "$@"'
    command = [*wrapper, *broker.command(f"serve {arguments}")]
    broker.process = broker.home.start(["unshare", "--mount", "sh", "-c", pretend, "sh", *command])
    wait_until(broker.answers, "the broker", timeout=30)


def loads_without_bpf(broker, directory, cpus, program, store, key):
    arguments = f"--store {store} --trust {key}"
    serve_with_cpus(broker, directory, cpus, arguments, [sys.executable, "-c", WITHOUT_BPF])
    load = broker.run(f"bpftool prog load {program} /sys/fs/bpf/program", check=False)
    assert load.returncode == 0 or f"at least {cpus} possible CPUs" in load.stderr
    return load.returncode == 0


@pytest.mark.parametrize(("cpus", "is_safe"), [(2, True), (3, False), (64, False)])
def test_a_released_certificate(unstarted_broker, tmp_path, cpus, is_safe):
    signed = RELEASED / "per_cpu.bpf.o", RELEASED / "per-cpu-store", RELEASED / "per-cpu-signer.pub"
    assert loads_without_bpf(unstarted_broker, tmp_path, cpus, *signed) == is_safe


@pytest.mark.parametrize(("more", "is_safe"), [(0, True), (2, True), (3, False)])
def test_a_new_certificate(unstarted_broker, compile_bpf, tmp_path, more, is_safe):
    broker, store, key = unstarted_broker, tmp_path / "store", tmp_path / "key"
    program = compile_bpf('SEC("xdp") int cpu(void* c) { return bpf_get_smp_processor_id(); }')
    broker.cli(f"keygen {key}")
    serve_with_cpus(broker, tmp_path, OWN_CPUS + 2, f"--store {store} --sign {key}")
    broker.run(f"bpftool prog load {program} /sys/fs/bpf/program")
    broker.cli("stop")
    broker.process.wait(timeout=20)
    signed = program, store, f"{key}.pub"
    assert loads_without_bpf(broker, tmp_path, OWN_CPUS + more, *signed) == is_safe
