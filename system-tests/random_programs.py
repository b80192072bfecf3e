"""Random XDP programs in C, whose frames meet each other in maps of every kind that is staged.

Each keeps a running `state` that all it reads is mixed into, and leaves that in the frame.
"""

import random
from collections.abc import Callable

LAST_PASSED, LAST_RETURNED = 1, 2
HASHES = ["large", "small", "recent", "per_cpu", "inner"]
# `wide` is too long to dump, so the programs only add what they read there to their state.
COMPARED_MAPS = [*HASHES, "prefixes"]

PRELUDE = f"""
#define MAP(name, kind, entries, key_type, flags) \\
  struct name {{ __uint(type, BPF_MAP_TYPE_##kind); __uint(max_entries, entries); \\
                __uint(map_flags, flags); __type(key, key_type); __type(value, __u32); \\
  }} name SEC(".maps")
struct key {{ __u32 words[3]; }};
struct prefix {{ __u32 length; __be32 address; }};
MAP(large, HASH, 20000, struct key, 0);
MAP(small, HASH, 6, struct key, 0);
MAP(recent, LRU_HASH, 20000, struct key, 0);
MAP(per_cpu, PERCPU_HASH, 20000, struct key, 0);
MAP(inner, HASH, 20000, struct key, 0);
MAP(wide, ARRAY, 100000, __u32, 0);
MAP(prefixes, LPM_TRIE, 100000, struct prefix, BPF_F_NO_PREALLOC);
MAP(ports, DEVMAP, 1, __u32, 0);
struct {{
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 1);
  __type(key, __u32); __array(values, struct inner);
}} outer SEC(".maps") = {{.values = {{&inner}}}};

struct __attribute__((packed)) header {{
  struct ethhdr ethernet; __u16 mark; __u32 flow, noise, state;
}};

#define KEY(number) (&(struct key){{{{(number) % 16, 7, (number) % 2}}}})
#define PREFIX(length, number) (&(struct prefix){{length, bpf_htonl((number) % 16 * 0x01010040)}})
#define MIX(value) (state = state * 31 + (value))
#define FIND_HEADER() \\
  if (header = frame_start(ctx), (void*)(header + 1) > frame_end(ctx)) return XDP_ABORTED
#define LEAVE(verdict) return header->state = state, (verdict)

static __noinline __u32 look_aside(__u32 number) {{
  __u32* value = bpf_map_lookup_elem(&large, KEY(number));
  return value ? ++*value : 5;
}}

SEC("xdp") int program(struct xdp_md* ctx) {{
  struct header* header;
  FIND_HEADER();
  if (header->mark) return header->mark == {LAST_PASSED} ? XDP_PASS : XDP_TX;
  __u32 state = 0, zero = 0, *value;
  void* nested = bpf_map_lookup_elem(&outer, &zero);
  if (!nested) return XDP_ABORTED;
"""

VERDICTS = [
    "XDP_DROP",
    "XDP_PASS",
    "XDP_TX",
    "bpf_redirect(ctx->ingress_ifindex, 0)",
    "bpf_redirect_map(&ports, state % 3 / 2, XDP_PASS)",
    "bpf_redirect_map(&ports, 0, BPF_F_BROADCAST)",
    "state % 9",
]


class Writer:
    def __init__(self, seed: int) -> None:
        self._chance = random.Random(seed)
        self._pick = self._chance.choice

    def number(self) -> str:
        return self._pick(["header->flow", "header->flow", "header->flow + 1", "state"])

    def condition(self) -> str:
        source = self._pick(["header->noise", "(state ^ header->noise)"])
        return f"({source} >> {self._chance.randrange(8)}) % {self._pick([2, 3, 5])} == 0"

    def table(self) -> str:
        return self._pick(["nested", "&large", *(f"&{name}" for name in HASHES)])

    def lookup(self) -> str:
        table, number = self.table(), self.number()
        use = self._pick(["*value += header->noise", "__sync_fetch_and_add(value, 3)", "(void)0"])
        return (
            f"if ((value = bpf_map_lookup_elem({table}, KEY({number})))) {{ {use}; MIX(*value); }}"
            f" else bpf_map_update_elem({table}, KEY({number}), &(__u32){{header->noise}}, 0);"
            f" if ({self.condition()}) MIX(bpf_map_delete_elem({table}, KEY({self.number()})));"
        )

    def update(self) -> str:
        flag = self._pick(["BPF_ANY", "BPF_NOEXIST", "BPF_EXIST"])
        arguments = f"{self.table()}, KEY({self.number()}), &(__u32){{state}}, {flag}"
        return f"MIX(bpf_map_update_elem({arguments}));"

    def prefix(self) -> str:
        key = f"&prefixes, PREFIX({self._pick([8, 16, 24, 26, 32])}, {self.number()})"
        return (
            f"if ((value = bpf_map_lookup_elem(&prefixes, PREFIX(32, {self.number()}))))"
            f" MIX(++*value); if ({self.condition()}) bpf_map_delete_elem({key});"
            f" else if ({self.condition()}) bpf_map_update_elem({key}, &(__u32){{state}}, 0);"
        )

    def array(self) -> str:
        index = f"&(__u32){{({self.number()}) % 16 * 7001}}"
        return f"if ((value = bpf_map_lookup_elem(&wide, {index}))) MIX(*value += header->noise);"

    def resize(self) -> str:
        # The kernel's room at the tail depends on the driver.
        helper, change = self._pick([("head", -4), ("head", 4), ("tail", -4)])
        return (
            f"{{ struct header old = *header;"
            f" MIX(bpf_xdp_adjust_{helper}(ctx, {change}));"
            f" FIND_HEADER(); *header = old; }}"
        )

    def statement(self, depth: int) -> str:
        kinds: list[Callable[[], str]] = [
            *[self.lookup] * 4,
            *(self.update, self.prefix, self.array, self.resize),
            lambda: f"MIX(look_aside({self.number()}));",
            lambda: "header->flow += state % 2;",
            lambda: f"if ({self.condition()}) LEAVE({self._pick(VERDICTS)});",
            lambda: "{ __u64 slot = state; MIX(__sync_fetch_and_add(&slot, 1)); MIX(slot); }",
            lambda: "for (volatile int left = header->noise % 4; left > 0; --left) MIX(left);",
        ]
        if depth < 2:
            kinds.append(lambda: f"if ({self.condition()}) {{ {self.statements(2, depth + 1)} }}")
        return self._pick(kinds)()

    def statements(self, count: int, depth: int = 0) -> str:
        return "\n".join(self.statement(depth) for _ in range(count))

    def program(self) -> str:
        body = self.statements(self._chance.randrange(2, 8))
        ending = f"if ({self.condition()}) LEAVE({self._pick(VERDICTS)}); LEAVE(XDP_TX);"
        return f"{PRELUDE}{body}\n{ending}\n}}\n"


def source(seed: int) -> str:
    return Writer(seed).program()
