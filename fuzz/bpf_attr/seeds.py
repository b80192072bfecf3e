"""Writes valid scripts, in the format of script.hpp, to start from: seeds.py FOLDER."""

import struct
import sys
from pathlib import Path

ARENA, BTF, FUNCTION_TYPE = 0x10000, 3, 11
# Where a call's buffers lie, and the fds that a script gets in turn.
KEY, VALUE, TOKEN, OUTPUT = ARENA + 0x100, ARENA + 0x110, ARENA + 0x180, ARENA + 0x1000
FIRST, SECOND, THIRD = 4, 5, 6

HASH, ARRAY, PROG_ARRAY, LPM, ARRAY_OF_MAPS, HASH_OF_MAPS, DEVMAP, CPUMAP = (
    1,
    2,
    3,
    11,
    12,
    13,
    14,
    16,
)
PERF_ARRAY, PERCPU_HASH, PERCPU_ARRAY, LRU, PERCPU_LRU, XSKMAP = 4, 5, 6, 9, 10, 17
QUEUE, STACK, DEVMAP_HASH, RINGBUF, BLOOM = 22, 23, 25, 27, 30
SOCKET_FILTER, TC, XDP, EXTENSION, ATTACH_XDP = 1, 3, 6, 28, 37
NO_PREALLOC, LOCK, MMAPABLE = 1, 4, 1 << 10


def call(command: int, attr: bytes, key: bytes = b"", value: bytes = b"") -> bytes:
    return (
        bytes([command, len(attr)]) + attr + key.ljust(VALUE - KEY if value else 0, b"\0") + value
    )


def words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}I", *numbers)


def create(kind: int, key: int = 4, value: int = 4, entries: int = 4, **more: int) -> bytes:
    shape = words(kind, key, value, entries, more.get("flags", 0), more.get("inner", 0), 0)
    types = words(0, BTF, 1, more["value_type"]) if "value_type" in more else bytes(16)
    return call(0, shape + b"seed".ljust(16, b"\0") + types + bytes(12))


def use(fd: int, value: bytes = words(7), key: int = KEY, flags: int = 0) -> list[bytes]:
    """Every command on elements, one at a time and in batches."""
    element = struct.pack("IQQQ", fd, key, VALUE, flags)
    batch = struct.pack("4Q2I2Q", 0, TOKEN, KEY, VALUE, 2, fd, flags, 0)
    update, lookup, next_key, take, delete = (
        call(command, element[:size], words(1), value)
        for command, size in ((2, 32), (1, 32), (4, 24), (21, 32), (3, 16))
    )
    batches = [call(command, batch, words(1, 2), value * 2) for command in (26, 24, 27, 25)]
    return [update, lookup, next_key, take, delete, *batches, info(fd), call(22, words(fd))]


def load(kind: int, map_fd: int = 0, target: int = 0) -> bytes:
    code = struct.pack("BBhiq", 0x18, 0x11, 0, map_fd, 0) if map_fd else b""
    code += struct.pack("BBhiBBhi", 0xB7, 0, 0, 2, 0x95, 0, 0, 0)
    attr = struct.pack("2I2Q2IQ32x", kind, len(code) // 8, VALUE, KEY, 1, 256, OUTPUT)
    attr += struct.pack("2IQ2IQ", BTF, 8, KEY + 8, 1, 16, 0)
    attr += words(0, FUNCTION_TYPE if target else 0, target, 0)
    return call(5, attr, b"GPL".ljust(8, b"\0") + words(0, FUNCTION_TYPE), code)


def info(fd: int) -> bytes:
    return call(15, struct.pack("2IQ", fd, 232, KEY), bytes(16))


def reopen(get_next_id: int, get_fd_by_id: int) -> list[bytes]:
    return [call(get_next_id, words(0, 0)), call(get_fd_by_id, words(0, 0, 0))]


def pin_and_get(fd: int) -> list[bytes]:
    pin, get = (struct.pack("Q3I", KEY, each, 0, 0) for each in (fd, 0))
    return [call(6, pin, b"pin"), bytes([0x7F, fd]), call(7, get, b"pin")]


def test_run(fd: int) -> bytes:
    attr = struct.pack(
        "4I2Q4I2Q3I", fd, 0, 64, 256, KEY, OUTPUT, 1, 0, 24, 256, VALUE, TOKEN, 0, 0, 0
    )
    return call(10, attr, bytes(16), words(0, 64, 0, 0, 0, 0))


def scripts() -> list[list[bytes]]:
    plain = HASH, ARRAY, PERCPU_HASH, PERCPU_ARRAY, LRU, PERCPU_LRU, PERF_ARRAY, XSKMAP
    link = [load(XDP), call(28, words(FIRST, 1, ATTACH_XDP, 0)), info(SECOND), *reopen(31, 30)]
    return [
        *([create(kind), *use(FIRST)] for kind in plain),
        *([create(kind, key=0), *use(FIRST, key=0)] for kind in (QUEUE, STACK, BLOOM)),
        *(
            [create(kind, value=8), *use(FIRST, words(1, 0))]
            for kind in (DEVMAP, DEVMAP_HASH, CPUMAP)
        ),
        *(
            [create(HASH), create(kind, inner=FIRST), *use(SECOND, words(FIRST))]
            for kind in (ARRAY_OF_MAPS, HASH_OF_MAPS)
        ),
        [create(LPM, key=8, flags=NO_PREALLOC), *use(FIRST)],
        [create(RINGBUF, key=0, value=0, entries=4096), *pin_and_get(FIRST), info(FIRST)],
        [create(ARRAY, flags=MMAPABLE), *reopen(12, 14), *pin_and_get(FIRST), *use(SECOND)],
        [create(HASH, value=16, value_type=4), *use(FIRST, flags=LOCK)],
        [create(ARRAY, value=24, value_type=7), *use(FIRST)],
        [create(PROG_ARRAY), load(XDP, FIRST), *use(FIRST, words(SECOND))],
        [load(XDP), create(ARRAY), call(35, words(FIRST, SECOND, 0)), info(FIRST), *reopen(11, 13)],
        *([load(kind), test_run(FIRST)] for kind in (XDP, TC, SOCKET_FILTER)),
        [*link, call(29, words(SECOND, FIRST, 0, 0)), call(34, words(SECOND))],
        [load(XDP), load(EXTENSION, target=FIRST), call(28, words(SECOND, 0, 0, 0)), info(THIRD)],
        [call(18, struct.pack("2Q3I", KEY, OUTPUT, 24, 64, 1)), info(BTF), *reopen(23, 19)],
        [call(32, words(0)), call(16, words(1, 46) + bytes(56)), call(8, words(1, BTF, 0, 0))],
    ]


if __name__ == "__main__":
    for number, script in enumerate(scripts()):
        Path(sys.argv[1], f"seed-{number}").write_bytes(b"<bpf>".join(script))
