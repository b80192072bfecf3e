"""images.py DIRECTORY: the images of scripts/vm-test-engines, which has no registry.

The broker's has what the Containerfile installs, on busybox rather than on Debian's base image.
"""

import hashlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from engines import add_shell, copy_into, libraries_of, make_filter_root
from harness.packages import unpack_broker_and_compiler


def make_broker_root(root: Path) -> Path:
    add_shell(root)
    unpack_broker_and_compiler(root)
    for executable in list((root / "usr/sbin").iterdir()):
        copy_into(root, libraries_of(executable))
    (root / "bin/ip").unlink()
    copy_into(root, [Path("/bin/ip")])
    return root


def write_image(root: Path, name: str, directory: Path) -> None:
    """In the format of `docker save`. With no command it sleeps, as a pod's sandbox must."""
    parts = root.with_suffix(".parts")
    parts.mkdir()
    with tarfile.open(parts / "layer.tar", "w") as layer:
        layer.add(root, ".")
    digest = hashlib.sha256((parts / "layer.tar").read_bytes()).hexdigest()
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin"], "Cmd": ["sleep", "infinity"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    (parts / "config.json").write_text(json.dumps(config))
    tags = [f"localhost/{name}:latest"]
    manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]
    (parts / "manifest.json").write_text(json.dumps(manifest))
    with tarfile.open(directory / f"{name}.tar", "w") as image:
        for part in parts.iterdir():
            image.add(part, part.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(sys.argv[1])
        write_image(make_filter_root(Path(scratch, "filter")), "xdp-filter", output)
        write_image(make_broker_root(Path(scratch, "broker")), "xdp-broker", output)
