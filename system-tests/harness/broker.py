"""A broker of a test's own."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .commands import BUILD, Command, Finished, replace_executable, wait_until, words
from .network import Namespace
from .processes import descendants_of, has_ended, suspend
from .service_manager import ServiceManager

RESTARTS = ["broker", "dataplane", "gracefully", "after a kill of all"]


class Broker:
    """Commands run in `home` unless `where` names another namespace. serve() starts it."""

    def __init__(self, home: Namespace) -> None:
        self.home = home
        # Short, because the path of a Unix socket is.
        self._scratch = Path(tempfile.mkdtemp(prefix="xb-", dir="/tmp"))
        self._scratch.chmod(0o755)
        self.directory = self._scratch / "run"
        self.process: subprocess.Popen[str] | None = None
        self.executable = BUILD / "xdp-broker"  # The one that serves.
        self.manager: ServiceManager | None = None
        self.prefix: list[str] = []  # Runs `serve`, as `env` or `prlimit` would.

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

    def launch(self, arguments: Command = "") -> subprocess.Popen[str]:
        """Starts `serve`, and waits for nothing."""
        launcher, fds = self.manager.launcher() if self.manager else ([], [])
        directory = f"XDP_BROKER_DIR={self.directory}"
        command = [*launcher, *self.prefix, "env", directory, self.executable, "serve"]
        with open(self._scratch / "serve.log", "a") as log:
            self.process = self.home.start(
                [*command, *words(arguments)], stdout=log, stderr=log, pass_fds=fds
            )
        return self.process

    def use_service_manager(self) -> ServiceManager:
        self.manager = ServiceManager(self._scratch / "notify")
        return self.manager

    def serve(self, arguments: Command = "") -> None:
        process = self.launch(arguments)
        wait_until(lambda: process.poll() is not None or self.answers(), "the broker", timeout=30)
        assert process.poll() is None, f"the broker exited:\n{self.log()}"

    def answers(self) -> bool:
        return self.cli("status", check=False).returncode == 0

    def status(self) -> Any:
        return json.loads(self.cli("status --json").stdout)

    def restart(self, process: str, within: float = 10) -> None:
        """Kills the "broker" or the "dataplane", and waits for its successor.

        "gracefully" runs `restart`, and "after a kill of all" runs `serve` with no arguments.
        """
        if process == "gracefully":
            self.cli("restart")
            return
        if process == "after a kill of all":
            self.kill_all()
            self.serve()
            return
        old = self.status()["pids"][process]
        os.kill(old, signal.SIGKILL)
        wait_until(
            lambda: self.answers() and self.status()["pids"][process] not in (old, None),
            f"a new {process}",
            within,
        )

    def kill_all(self) -> None:
        """The supervisor last, and stopped first, so that it replaces none of the others."""
        assert self.process
        suspend(self.process.pid)
        family = [*descendants_of(self.process.pid), self.process.pid]
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: all(map(has_ended, family)), "them to end")

    def install(self, directory: Path, build_id: str = "") -> None:
        """Copies the executables there as a package does, and serves from there from now on."""
        directory.mkdir(exist_ok=True)
        for name in "xdp-broker", "xdp-broker-dataplane", "xdp-broker-jit":
            code = (BUILD / name).read_bytes()
            if build_id:
                code = re.sub(rb"(?<=xdp-broker build )\w{16}", build_id.zfill(16).encode(), code)
            replace_executable(directory / name, code)
        self.executable = directory / "xdp-broker"

    def log(self) -> str:
        files = [self._scratch / "serve.log", *self.directory.glob("*log")]
        return "".join(file.read_text(errors="replace") for file in files if file.exists())

    def close(self) -> None:
        try:
            self.cli("stop", check=False, timeout=20)
            if self.process:
                self.process.wait(timeout=20)
        finally:
            if self.manager:
                self.manager.close()
            print(self.log(), end="")  # pytest shows it if the test failed.
            shutil.rmtree(self._scratch, ignore_errors=True)
