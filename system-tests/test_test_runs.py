"""Test runs and timers when a process dies."""

import subprocess

import pytest
from harness import RESTARTS, wait_until

TICKER = """
struct ticker { __u64 ticks; __u64 runs; struct bpf_timer timer; };
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ticker);
} state SEC(".maps");

static int tick(void* map, __u32* key, struct ticker* ticker) {
  bpf_timer_start(&ticker->timer, 20000000, 0);
  ticker->ticks++;
  return 0;
}

SEC("xdp") int start(struct xdp_md* context) {
  __u32 key = 0;
  struct ticker* ticker = bpf_map_lookup_elem(&state, &key);
  if (!ticker) return XDP_ABORTED;
  bpf_timer_init(&ticker->timer, &state, 1);
  bpf_timer_set_callback(&ticker->timer, tick);
  return bpf_timer_start(&ticker->timer, 0, 0) ? XDP_ABORTED : XDP_PASS;
}

SEC("xdp") int count(struct xdp_md* context) {
  __u32 key = 0;
  struct ticker* ticker = bpf_map_lookup_elem(&state, &key);
  if (ticker) ticker->runs += bpf_ktime_get_ns() != 0;
  return XDP_DROP;
}
"""


class Ticker:
    def __init__(self, broker, frame):
        self.broker = broker
        self.frame = frame

    def command(self, program, repeat=1):
        pin = f"/sys/fs/bpf/ticker/{program}"
        return f"bpftool --json prog run pinned {pin} data_in {self.frame} repeat {repeat}"

    def run(self, program):
        return self.broker.json(self.command(program))["retval"]

    def start_endless_run(self):
        client = self.broker.start(self.command("count", 2**31 - 1), stdout=subprocess.PIPE)
        wait_until(lambda: self.read("runs") > 0, "the run to begin")
        return client

    def read(self, field):
        entry = self.broker.json("bpftool --json map dump pinned /sys/fs/bpf/maps/state")[0]
        return entry["formatted"]["value"][field]


@pytest.fixture
def ticker(broker, compile_bpf, tmp_path):
    pins = "/sys/fs/bpf/ticker pinmaps /sys/fs/bpf/maps"
    broker.run(f"bpftool prog loadall {compile_bpf(TICKER)} {pins}")
    (tmp_path / "frame").write_bytes(bytes(64))
    return Ticker(broker, tmp_path / "frame")


@pytest.mark.parametrize("process", RESTARTS)
def test_a_timer_outlives(ticker, process):
    assert ticker.run("start") == 2
    wait_until(lambda: ticker.read("ticks") > 0, "the first tick")
    ticker.broker.restart(process)
    before = ticker.read("ticks")
    wait_until(lambda: ticker.read("ticks") > before + 2, "more ticks")


def test_a_run_ends_with_its_client(ticker):
    ticker.start_endless_run().kill()
    wait_until(lambda: ticker.read("runs") == ticker.read("runs"), "the run to end")


@pytest.mark.parametrize("process", ["dataplane", "broker"])
def test_a_run_is_interrupted_by_the_death_of(ticker, process):
    client = ticker.start_endless_run()
    ticker.broker.restart(process)
    assert "Interrupted system call" in client.communicate(timeout=30)[0]
    before = ticker.read("runs")
    assert ticker.run("count") == 1
    assert ticker.read("runs") == before + 1
