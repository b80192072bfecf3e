"""The files of the Debian packages, with nothing installed."""

from pathlib import Path

from harness import BUILD
from harness.commands import execute


def unpack_broker_and_compiler(root: Path) -> None:
    for name in "xdp-broker", "xdp-broker-jit":
        execute(["dpkg-deb", "--extract", *BUILD.glob(f"{name}_*.deb"), root])
    examples = root / "usr/share/xdp-broker/examples.tar.gz"
    execute(["tar", "--extract", "--file", examples, "--directory", examples.parent])
    examples.unlink()
