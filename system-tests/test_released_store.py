"""Native code that an earlier release signed still runs, with no compiler to fall back on."""

import struct

from harness import ROOT

RELEASED = ROOT / "system-tests/released"
TABLES = ["array", "cpu_array", "hash", "cpu_hash", "lru", "inner"]


def words(*numbers):
    return " ".join(map(str, struct.pack(f"<{len(numbers)}I", *numbers)))


def exercise(broker, directory):
    pins = "/sys/fs/bpf/maps"
    broker.run(f"bpftool prog loadall {RELEASED}/interface.bpf.o /sys/fs/bpf/code pinmaps {pins}")
    for bit, table in enumerate(TABLES):
        broker.run(
            f"bpftool map update pinned {pins}/{table} key {words(1)} value {words(1 << bit)}"
        )
    for length, prefix, value in (
        (8, "10 0 0 0", 1024),
        (22, "10 1 0 0", 64),
        (24, "10 1 3 0", 2048),
    ):
        key = f"{words(length)} {prefix}"
        broker.run(f"bpftool map update pinned {pins}/prefixes key {key} value {words(value)}")

    frame, output = directory / "in", directory / "out"
    frame.write_bytes(bytes(range(64)))
    run = f"bpftool -j prog run pinned /sys/fs/bpf/code/start data_in {frame} data_out {output}"
    assert broker.json(run)["retval"] == 127
    assert output.read_bytes() == struct.pack("<I", 127) + bytes(range(56))

    def value_in(table):
        found = broker.json(f"bpftool -j map lookup pinned {pins}/{table} key {words(2)}")
        return found["formatted"]["value"]

    assert [value_in(table) for table in ("array", "hash", "lru", "inner")] == [127] * 4
    assert value_in("locks")["runs"] == 1


def test_a_released_object_runs_on_todays_maps(serve_released, tmp_path):
    exercise(serve_released("store", "signer.pub"), tmp_path)
