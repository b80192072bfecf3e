"""What the broker refuses beyond the kernel, and that a refusal disturbs nothing."""

import pytest
from harness import example

LACKING = {
    "bpf_sk_lookup_udp": """
        struct bpf_sock_tuple tuple = {};
        struct bpf_sock* socket = bpf_sk_lookup_udp(context, &tuple, sizeof(tuple.ipv4), -1, 0);
        if (socket) bpf_sk_release(socket);""",
    "bpf_task_from_pid": """
        struct task_struct* task = bpf_task_from_pid(1);
        if (task) bpf_task_release(task);""",
    "bpf_map": "result = ((struct bpf_map*)&table)->max_entries;",
}

TEMPLATE = """
struct task_struct {{ int pid; }};
struct bpf_map {{ __u32 max_entries; }} __attribute__((preserve_access_index));
extern struct task_struct* bpf_task_from_pid(int pid) __ksym;
extern void bpf_task_release(struct task_struct* task) __ksym;
struct {{
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
}} table SEC(".maps");
const volatile int enabled = {enabled};

SEC("xdp") int program(struct xdp_md* context) {{
  volatile int result = XDP_PASS;
  if (enabled) {{ {body} }}
  return result;
}}
"""


def attach(broker, path, **options):
    return broker.run(f"ip -force link set dev v0 xdp obj {path} sec xdp", **options)


@pytest.mark.parametrize("name", LACKING)
def test_what_we_lack_is_refused_by_name(broker, veth, compile_bpf, name):
    attach(broker, example("drop"))
    refused = attach(
        broker, compile_bpf(TEMPLATE.format(enabled=1, body=LACKING[name])), check=False
    )
    assert refused.returncode != 0
    (line,) = {line for line in refused.stderr.splitlines() if "does not implement" in line}
    assert name in line
    assert name in broker.log()
    assert not veth.peer.ping(veth.address, timeout=1)


@pytest.mark.parametrize("name", ["bpf_sk_lookup_udp", "bpf_task_from_pid"])
def test_a_call_that_constants_rule_out_does_no_harm(broker, veth, compile_bpf, name):
    attach(broker, compile_bpf(TEMPLATE.format(enabled=0, body=LACKING[name])))
    assert veth.peer.ping(veth.address)


def test_a_refused_program_leaves_the_attached_one_running(broker, veth, compile_bpf):
    attach(broker, example("drop"))
    unchecked = 'SEC("xdp") int bad(struct xdp_md* c) { return *(char*)(long)c->data; }'
    refused = attach(broker, compile_bpf(unchecked), check=False)
    assert "invalid access to packet" in refused.stderr
    assert "Permission denied" in refused.stderr
    assert [program["name"] for program in broker.json("bpftool -j prog show")][0] == "drop"
    assert not veth.peer.ping(veth.address, timeout=1)


def test_another_type_attaches_in_the_kernel(broker, compile_bpf):
    source = 'SEC("flow_dissector") int dissect(struct __sk_buff* skb) { return BPF_OK; }'
    broker.run(f"bpftool prog load {compile_bpf(source)} /sys/fs/bpf/dissect")
    broker.run("bpftool prog attach pinned /sys/fs/bpf/dissect flow_dissector")
    program = broker.json("bpftool -j prog show pinned /sys/fs/bpf/dissect")
    assert f"flow_dissector:\nid {program['id']}" in broker.run("bpftool net show").stdout
