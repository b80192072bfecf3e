"""What the tests of container engines share: an image with xdp-filter, and traffic to filter."""

import re
import shutil
import socket
import threading
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Self

from harness import wait_until
from harness.commands import execute

OPEN, BLOCKED = 7000, 7001
XDP_FILTER = Path("/usr/sbin/xdp-filter")


def libraries_of(file: Path) -> list[Path]:
    listing = execute(["ldd", file], check=False).stdout
    return [Path(each) for each in re.findall(r"(/\S+) \(0x", listing)]


def copy_into(root: Path, files: Iterable[Path]) -> None:
    """Each to the same path below `root`, with the libraries that it needs."""
    for file in files:
        for source in file, *libraries_of(file):
            target = root / source.relative_to("/")
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)


def add_shell(root: Path) -> None:
    copy_into(root, [Path("/bin/busybox")])
    for name in execute("/bin/busybox --list").stdout.split():
        if name != "busybox":
            (root / "bin" / name).symlink_to("busybox")
    (root / "tmp").mkdir()


def make_filter_root(root: Path) -> Path:
    """Debian's xdp-filter as it is, and a shell."""
    add_shell(root)
    copy_into(root, [XDP_FILTER, *Path("/usr/lib").glob("*/bpf/xdp[-f]*.o")])
    (root / "run").mkdir()
    return root


def firewall_script(interface: str) -> str:
    """Loads the filter unless its pins are there, says which it was, and reports on SIGUSR1."""
    return f"""
        if test -e /sys/fs/bpf/xdp-filter/filter_ports; then echo found; else
          xdp-filter load --features udp {interface}; xdp-filter port --proto udp {BLOCKED}
          echo loaded
        fi
        trap 'exit 0' TERM; trap 'xdp-filter status || :' USR1
        while :; do sleep 100000 & wait || :; done"""


class Datagrams:
    """Goes on sending one to BLOCKED and then one to OPEN, and counts those that arrive."""

    def __init__(
        self, address: str, sender: socket.socket, blocked: socket.socket, opened: socket.socket
    ) -> None:
        self.sent = self.leaked = self.passed = 0
        self._address, self._sender, self._blocked, self._open = address, sender, blocked, opened
        blocked.bind(("", BLOCKED))
        blocked.setblocking(False)
        opened.bind(("", OPEN))
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def _run(self) -> None:
        while not self._stopping.wait(0.002):
            for port in BLOCKED, OPEN:
                self._sender.sendto(b"x", (self._address, port))
            self.sent += 1
            try:
                self.passed += len(self._open.recv(1))
                self.leaked += len(self._blocked.recv(1))
            except (BlockingIOError, TimeoutError):
                continue

    def await_more(self) -> None:
        goal = self.passed + 20
        wait_until(lambda: self.passed >= goal, "traffic to pass")

    def __enter__(self) -> Self:
        self._thread.start()
        self.await_more()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None:
                self.await_more()
        finally:
            self._stopping.set()
            self._thread.join()
            for each in self._sender, self._blocked, self._open:
                each.close()
