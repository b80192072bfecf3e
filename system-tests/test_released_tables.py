"""Code that release 0.1.0 compiled finds the right entries in today's tries and LRU maps."""

import ipaddress
import struct

import pytest
from harness import ROOT

RELEASED = ROOT / "system-tests/released"
PINS = "/sys/fs/bpf/maps"
ROUTES, LONG_ROUTES, INNER, FLOWS = range(4)
# An LRU map evicts a CPU's newest entries only after more come from that CPU.
ON_ONE_CPU = "taskset -c 0"


def key_of(prefix):
    network = ipaddress.ip_network(prefix)
    return struct.pack("<I", network.prefixlen) + network.network_address.packed


def spelt(data):
    return " ".join(map(str, data))


class Tables:
    def __init__(self, broker, directory):
        self.broker = broker
        self.directory = directory
        broker.run(f"bpftool prog load {RELEASED}/tables.bpf.o /sys/fs/bpf/ask pinmaps {PINS}")

    def put(self, table, entries):
        commands = self.directory / "commands"
        commands.write_text(
            "".join(
                f"map update pinned {PINS}/{table} key {spelt(key)} "
                f"value {spelt(struct.pack('<I', value))}\n"
                for key, value in entries
            )
        )
        self.broker.run(f"{ON_ONE_CPU} bpftool batch file {commands}")

    def route(self, table, routes):
        self.put(table, [(key_of(prefix), value) for prefix, value in routes.items()])

    def unroute(self, table, prefix):
        self.broker.run(f"bpftool map delete pinned {PINS}/{table} key {spelt(key_of(prefix))}")

    def ask(self, table, key):
        frame = self.directory / "frame"
        frame.write_bytes((struct.pack("<I", table) + key).ljust(64, b"\0"))
        run = f"{ON_ONE_CPU} bpftool -j prog run pinned /sys/fs/bpf/ask data_in {frame}"
        return self.broker.json(run)["retval"]

    def find(self, table, *addresses):
        return [self.ask(table, key_of(address)) for address in addresses]


@pytest.fixture
def tables(serve_released, tmp_path):
    return Tables(serve_released("tables-store", "tables-signer.pub"), tmp_path)


def test_tries_that_were_filled_before_the_code_ran_and_changed_after(tables):
    routes = {"0.0.0.0/1": 1, "10.0.0.0/12": 2, "10.1.2.0/24": 3, "10.1.3.128/25": 4}
    tables.route("routes", routes)
    tables.route("long_routes", {"2000::/3": 1, "2001:db8:1::/48": 2, "2001:db8:2::/48": 3})
    addresses = "11.0.0.1", "10.1.4.1", "10.1.2.9", "10.1.3.200", "200.0.0.1"
    long_addresses = "2001:db8:3::1", "2001:db8:1::1", "4000::1"
    assert tables.find(ROUTES, *addresses) == [1, 2, 3, 4, 0]
    assert tables.find(LONG_ROUTES, *long_addresses) == [1, 2, 0]

    tables.unroute("routes", "10.0.0.0/12")
    tables.route("routes", {"10.0.0.0/7": 5, "10.1.2.0/24": 6, "0.0.0.0/0": 7})
    tables.route("long_routes", {"2001:db8::/32": 4})
    assert tables.find(ROUTES, *addresses) == [5, 5, 6, 4, 7]
    assert tables.find(LONG_ROUTES, *long_addresses) == [4, 2, 0]


def test_an_inner_trie_that_is_made_after_the_code_ran(tables):
    assert tables.find(INNER, "10.1.2.3") == [0]
    tables.broker.run(
        f"bpftool map create {PINS}/late type lpm_trie key 8 value 4 entries 100000 "
        "name late flags 1"
    )
    tables.route("late", {"8.0.0.0/6": 1, "10.1.2.0/24": 2, "10.1.3.0/24": 3})
    tables.broker.run(
        f"bpftool map update pinned {PINS}/outer key 0 0 0 0 value pinned {PINS}/late"
    )
    assert tables.find(INNER, "10.1.2.3", "10.1.4.3", "12.0.0.1") == [2, 1, 0]


def test_a_lookup_saves_an_lru_entry_from_eviction(tables):
    tables.put("flows", [(struct.pack("<I", flow), 7) for flow in (1, 2)])
    assert tables.ask(FLOWS, struct.pack("<I", 1000)) == 7
    left = tables.broker.json(f"bpftool -j map dump pinned {PINS}/flows")
    assert [key for entry in left if (key := entry["formatted"]["key"]) < 100] == [1]
