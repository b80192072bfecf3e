"""How long it takes to set up, recover and stop many ports, on veth."""

import statistics
import time
from collections.abc import Callable

from harness import Broker, wait_until
from pages import markdown_table
from rig import attach, namespaces, serving

PORTS = 200
ROUNDS = 5


def seconds_for(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def restart(broker: Broker, process: str) -> None:
    broker.restart(process)
    wait_until(
        lambda: sum(len(port["queues"]) for port in broker.status()["ports"]) == PORTS,
        "every queue",
    )


def one_round() -> dict[str, float]:
    names = [f"v{number}" for number in range(PORTS)]
    pairs = "".join(
        f"link add {name} up type veth peer name far-{name}\nlink set far-{name} up\n"
        for name in names
    )
    attaches = "".join(f"link set {name} xdp pinned /sys/fs/bpf/programs/drop\n" for name in names)
    with namespaces() as (host, _), serving(host, "") as broker:
        host.run("ip -batch -", stdin=pairs)
        # The compiler's time does not count.
        attach(broker.run, "v0", "drop")
        broker.run("ip link set v0 xdp off")
        return {
            "Attach all by one `ip -batch`": seconds_for(
                lambda: broker.run("ip -batch -", stdin=attaches, timeout=120)
            ),
            "Kill the dataplane, until `status` shows every queue": seconds_for(
                lambda: restart(broker, "dataplane")
            ),
            "`restart`, likewise": seconds_for(lambda: restart(broker, "gracefully")),
            "`stop`": seconds_for(lambda: broker.cli("stop")),
        }


def times_table(_seconds: float) -> str:
    rounds = [one_round() for _ in range(ROUNDS)]
    rows = []
    for step in rounds[0]:
        times = [each[step] for each in rounds]
        rows.append([step, f"{statistics.median(times):.2f}", f"{max(times):.2f}"])
    return markdown_table([f"With {PORTS} ports", "Median, s", "Longest"], rows)
