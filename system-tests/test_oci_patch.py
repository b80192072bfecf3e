"""What `oci-patch` does to a bundle's config.json. test_containers.py runs the result."""

import json

import pytest
from harness import BUILD
from harness.commands import execute

COMMAND = BUILD / "xdp-broker"


def test_oci_patch_keeps_an_allow_list_and_is_idempotent(tmp_path):
    allowed = {"names": ["read", "socket", "statfs"], "action": "SCMP_ACT_ALLOW"}
    seccomp = {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [allowed]}
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"process": {"args": ["sh"]}, "linux": {"seccomp": seccomp}}))
    config.chmod(0o640)
    execute([COMMAND, "oci-patch", config])
    once = config.read_text()
    execute([COMMAND, "oci-patch", config])
    assert config.read_text() == once
    assert config.stat().st_mode & 0o777 == 0o640

    patched = json.loads(once)["linux"]["seccomp"]
    actions = {name: rule["action"] for rule in patched["syscalls"] for name in rule["names"]}
    assert patched["defaultAction"] == "SCMP_ACT_ERRNO"
    assert actions["read"] == actions["socket"] == "SCMP_ACT_ALLOW"
    assert actions["bpf"] == actions["statfs"] == "SCMP_ACT_NOTIFY"
    assert "mount" not in actions


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"process": {"args": ["sh"]}, "mounts": 1}',
        '{"process": {"args": ["sh"]}, "linux": {"seccomp": {"listenerPath": "/other"}}}',
    ],
)
def test_oci_patch_leaves_a_file_alone_that_it_cannot_patch(tmp_path, text):
    config = tmp_path / "config.json"
    config.write_text(text)
    done = execute([COMMAND, "oci-patch", config], check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert config.read_text() == text
