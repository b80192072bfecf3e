#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <numeric>
#include <random>
#include <stdexcept>

#include "base/files.hpp"
#include "bench/client/benchmarks.hpp"
#include "compat-tests/support/network.hpp"

namespace bench {
namespace {

constexpr u32 kBatchEntries = 1000;

// Entries shaped as the flow counter's.
struct Entries {
  using Pair = std::array<u64, 2>;

  Entries(u64 first, u32 count) {
    for (u64 number = first; number < first + count; ++number) keys.push_back({number, ~number});
    values = keys;
  }

  void write_to(int map) const {
    u32 count = keys.size();
    must(outcome_of(bpf_map_update_batch(map, keys.data(), values.data(), &count, nullptr)),
         "batch");
  }

  std::vector<Pair> keys, values;
};

Handle create_flow_table(u32 max_entries) {
  return create_hash({.key_size = 16, .value_size = 16, .max_entries = max_entries});
}

template <typename Call>
double nanoseconds_per_call(int calls, Call call) {
  const double elapsed = nanoseconds_of([&] {
    for (int each = 0; each < calls; ++each) {
      if (call(each) < 0) must(outcome_of(-1), "a timed call");
    }
  });
  return elapsed / calls;
}

void install_empty_filter() {
  sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog filter{.len = 1, .filter = &allow};
  must(outcome_of(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)), "a seccomp filter");
}

// Mixes bytes of the frame into r7, and now and then counts in the map. 42 instructions.
Code block_of_work(int counters, std::mt19937& random) {
  Code block;
  for (int step = 0; step < 6; ++step) {
    block += {load(BPF_W, r2, r6, static_cast<i16>(random() % 16 * 4)), alu(BPF_XOR, r7, r2),
              alu(BPF_MUL, r7, static_cast<i32>(random() | 1)),
              alu(BPF_RSH, r2, static_cast<i32>(random() % 31 + 1)), add(r7, r2)};
  }
  return {block, mov(r3, r7), alu(BPF_RSH, r3, 56),
          skip_if(BPF_JGT, r3, static_cast<i32>(random() % 200 + 1), count_in(counters, r3))};
}

// It sends frames back. No two calls make the same program, so none is in a cache.
Code large_program(u32 instructions, int counters) {
  std::mt19937 random(std::random_device{}());
  Code code = {load(BPF_W, r6, r1, offsetof(xdp_md, data)),
               load(BPF_W, r2, r1, offsetof(xdp_md, data_end)),
               mov(r3, r6),
               add(r3, 64),
               skip_if(BPF_JLE, r3, r2, returning(XDP_DROP)),
               mov(r7, 0)};
  while (code.size() < instructions) code += block_of_work(counters, random);
  return {code, store(BPF_DW, r6, 16, r7), returning(XDP_TX)};
}

void replace_program(int link, int program) {
  must(outcome_of(bpf_link_update(link, program, nullptr)), "BPF_LINK_UPDATE");
}

}  // namespace

Figures time_calls(bool filtered) {
  if (filtered) install_empty_filter();
  Handle map = create_flow_table(kBatchEntries);
  Entries entries(0, kBatchEntries);
  entries.write_to(map);
  int fd = map;

  auto lookup_one = [&](int each) {
    return bpf_map_lookup_elem(fd, &entries.keys[each % kBatchEntries], entries.values.data());
  };
  auto update_all = [&](int /*each*/) {
    entries.write_to(fd);
    return 0;
  };
  auto lookup_all = [&](int /*each*/) {
    u64 position = 0;
    u32 count = kBatchEntries;
    bpf_map_lookup_batch(fd, nullptr, &position, entries.keys.data(), entries.values.data(), &count,
                         nullptr);
    return count == kBatchEntries ? 0 : -1;
  };
  for (Figures last; next_round(last);) {
    last = {{"lookup_ns", nanoseconds_per_call(10'000, lookup_one)},
            {"batch_update_ns", nanoseconds_per_call(300, update_all) / kBatchEntries},
            {"batch_lookup_ns", nanoseconds_per_call(300, lookup_all) / kBatchEntries},
            {"untrapped_ns",
             nanoseconds_per_call(500'000, [](int) { return ::syscall(SYS_getppid); })}};
  }
  return {};
}

Figures time_load_to_forwarding(u32 instructions) {
  VethPair veth;
  RawSocket peer = veth.peer_socket();
  Handle counters = create_hash({.value_size = 8, .max_entries = 256});
  Handle old_program = load_program(returning(XDP_DROP));
  Handle link = link_xdp(old_program, veth.ifindex());
  Code code = large_program(instructions, counters);

  Figures figures;
  for (const char* figure : {"cold_s", "cached_s"}) {
    double elapsed = nanoseconds_of([&] {
      replace_program(link, load_program(code));
      peer.send(test_frame());
      if (!peer.receive()) throw std::runtime_error("the new program forwarded nothing");
    });
    figures[figure] = elapsed / 1e9;
    replace_program(link, old_program);
  }
  return figures;
}

Figures fill_large_map() {
  constexpr u32 kEntries = 1'000'000;
  next_round({});
  Handle map = create_flow_table(kEntries);
  for (u32 first = 0; first < kEntries; first += kBatchEntries) {
    Entries(first, kBatchEntries).write_to(map);
  }
  next_round({});
  return {{"fdinfo", xb::read_file("/proc/self/fdinfo/" + std::to_string(map.fd())).value()}};
}

}  // namespace bench
