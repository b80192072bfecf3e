"""What systemd does for a unit with an fd store, for tests that have no systemd."""

import contextlib
import os
import socket
import sys
import threading
from pathlib import Path

# Moves the fds to 3 and up, and becomes the command.
LAUNCH = """
import fcntl, os, sys
fds = [int(fd) for fd in sys.argv[1].split()]
fds = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(fds)) for fd in fds]
for fd in sys.argv[1].split():
    os.close(int(fd))
for number, fd in enumerate(fds, 3):
    os.dup2(fd, number)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(fds)))
os.execvp(sys.argv[2], sys.argv[2:])
"""


class ServiceManager:
    def __init__(self, path: Path) -> None:
        self.stored: dict[str, int] = {}
        self.heard: list[dict[str, str]] = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        self._path = path
        self._synced = threading.Event()
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def _listen(self) -> None:
        while True:
            text, fds, _, _ = socket.recv_fds(self._socket, 4096, 1, socket.MSG_CMSG_CLOEXEC)
            if not text:
                return
            fields = dict(line.split("=", 1) for line in text.decode().splitlines())
            self.heard.append(fields)
            if "FDSTORE" in fields:
                assert fields["FDNAME"] not in self.stored
                self.stored[fields["FDNAME"]] = fds[0]
            if "FDSTOREREMOVE" in fields:
                with contextlib.suppress(KeyError):
                    os.close(self.stored.pop(fields["FDNAME"]))
            if "SYNC" in fields:
                self._synced.set()

    def last(self, field: str) -> str | None:
        return next((said[field] for said in reversed(self.heard) if field in said), None)

    def _catch_up(self) -> None:
        self._synced.clear()
        self._socket.sendto(b"SYNC=1", str(self._path))
        self._synced.wait()

    def flush(self) -> None:
        """Empties the store."""
        self._catch_up()
        while self.stored:
            os.close(self.stored.popitem()[1])

    def launcher(self) -> tuple[list[str], list[int]]:
        """What to put before a command, and the fds to pass to that."""
        self._catch_up()
        fds = list(self.stored.values())
        variables = [f"NOTIFY_SOCKET={self._path}", f"LISTEN_FDNAMES={':'.join(self.stored)}"]
        launch = [sys.executable, "-Sc", LAUNCH, " ".join(map(str, fds))]
        return ["env", *variables, "WATCHDOG_USEC=2000000", *launch], fds

    def close(self) -> None:
        self.flush()
        self._socket.sendto(b"", str(self._path))
        self._thread.join()
        self._socket.close()
