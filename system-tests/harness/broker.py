"""A broker of a test's own."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .commands import BUILD, Command, Finished, wait_until, words
from .network import Namespace


class Broker:
    """Commands run in `home` unless `where` names another namespace. serve() starts it."""

    def __init__(self, home: Namespace) -> None:
        self.home = home
        # Short, because the path of a Unix socket is.
        self._scratch = Path(tempfile.mkdtemp(prefix="xb-", dir="/tmp"))
        self._scratch.chmod(0o755)
        self.directory = self._scratch / "run"
        self.process: subprocess.Popen[str] | None = None

    def command(self, arguments: Command) -> list[str]:
        executable = str(BUILD / "xdp-broker")
        return ["env", f"XDP_BROKER_DIR={self.directory}", executable, *words(arguments)]

    def cli(self, arguments: Command, where: Namespace | None = None, **options: Any) -> Finished:
        """`xdp-broker ARGUMENTS`."""
        return (where or self.home).run(self.command(arguments), **options)

    def run(
        self, command: Command, where: Namespace | None = None, flags: str = "", **options: Any
    ) -> Finished:
        """`xdp-broker run FLAGS -- COMMAND`."""
        return self.cli(["run", *words(flags), "--", *words(command)], where, **options)

    def json(self, command: Command, where: Namespace | None = None, flags: str = "") -> Any:
        return json.loads(self.run(command, where, flags).stdout)

    def start(
        self, command: Command, where: Namespace | None = None, **options: Any
    ) -> subprocess.Popen[str]:
        """A client in the background."""
        return (where or self.home).start(self.command(["run", "--", *words(command)]), **options)

    def serve(self, arguments: Command = "") -> None:
        with open(self._scratch / "serve.log", "a") as log:
            command = self.command(["serve", *words(arguments)])
            process = self.process = self.home.start(command, stdout=log, stderr=log)
        wait_until(lambda: process.poll() is not None or self.answers(), "the broker", timeout=30)
        assert process.poll() is None, f"the broker exited:\n{self.log()}"

    def answers(self) -> bool:
        return self.cli("status", check=False).returncode == 0

    def status(self) -> Any:
        return json.loads(self.cli("status --json").stdout)

    def restart(self, process: str, within: float = 10) -> None:
        """Kills the "broker" or the "dataplane", and waits for its successor."""
        old = self.status()["pids"][process]
        os.kill(old, signal.SIGKILL)
        wait_until(
            lambda: self.answers() and self.status()["pids"][process] not in (old, None),
            f"a new {process}",
            within,
        )

    def log(self) -> str:
        files = [self._scratch / "serve.log", *self.directory.glob("*log")]
        return "".join(file.read_text(errors="replace") for file in files if file.exists())

    def close(self) -> None:
        try:
            self.cli("stop", check=False, timeout=20)
            if self.process:
                self.process.wait(timeout=20)
        finally:
            print(self.log(), end="")  # pytest shows it if the test failed.
            shutil.rmtree(self._scratch, ignore_errors=True)
