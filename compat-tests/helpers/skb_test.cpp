#include <linux/filter.h>

#include "compat-tests/helpers/probe.hpp"

namespace compat {
namespace {

constexpr u32 kChecksChecksum = 1U << 2;

RunSpec udp_packet(u32 linear_size = 0, u32 flags = 0) {
  return {.data = ip_frame({.payload = noise(58)}),
          .context = to_bytes(__sk_buff{.data_end = linear_size}),
          .flags = flags};
}

void compare_loads(const char* name) {
  Transcript transcript;
  Probe probe("skb", name);
  for (const i64 offset : std::vector<i64>{0, 30, 78, 79, 82, 83, 92, 93, 96, 97, 100, 0x10000,
                                           SKF_NET_OFF + 9, SKF_LL_OFF + 12, SKF_LL_OFF - 1, -1}) {
    for (const i64 start : {0, 1, 2}) probe.compare(transcript, {offset, start}, udp_packet());
    probe.compare(transcript, {offset, 1}, udp_packet(40));
  }
}

}  // namespace

TEST_CASE("a socket filter runs, and starts at the network header") {
  const Handle length =
      load_program({load(BPF_W, r0, r1, 0), exit_program()}, {.type = BPF_PROG_TYPE_SOCKET_FILTER});
  const Run run = test_run(length, {.data = test_frame(64)});
  REQUIRE_THAT(run, Succeeds());
  CHECK(run.retval == 50);
  CHECK(hex(ByteView(run.data).first(14)) == hex(Bytes(14)));
  CHECK_THAT(test_run(length, {.data = Bytes(13)}), FailsWith(EINVAL));
}

TEST_CASE("packet loads end the program or fail when they pass the end") {
  COMPARE_WITH_LINUX(6, 19);
  compare_loads(GENERATE("filter_loads", "tc_loads"));
}

TEST_CASE("a dynptr to a packet ends where the packet does") {
  SKIP_BEFORE_LINUX(6, 4, "dynptrs to packets");
  COMPARE_WITH_LINUX(6, 19);
  compare_loads(GENERATE("filter_dynptr", "tc_dynptr"));
}

TEST_CASE("a test packet's protocol, type and socket come from its Ethernet header") {
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  for (const char* name : {"context_fields", "cgroup_fields", "sockets"}) {
    Probe probe("skb", name);
    for (const Bytes& frame :
         {Bytes(14), Bytes(64, 0xff), test_frame(9000), ip_frame({.destination_mac = {1}}),
          ip_frame({.source = "fd00::2", .destination = "fd00::1"}),
          from_hex("000000000000 000000000000 0010 ffff"), Bytes(80'000),
          from_hex("000000000000 000000000000 0800 45")}) {
      probe.compare(transcript, {}, {.data = frame});
    }
  }
}

TEST_CASE("a caller may set some fields of __sk_buff, and no others") {
  COMPARE_WITH_LINUX(6, 19);
  const VethPair veth;
  Transcript transcript;
  Probe probe("skb", "context_fields");
  for (size_t offset = 0; offset < sizeof(__sk_buff); offset += sizeof(u32)) {
    for (const u32 value : {1U, 100U, 65536U, 65537U}) {
      RunSpec spec = udp_packet();
      std::memcpy(&spec.context[offset], &value, sizeof(value));
      probe.compare(transcript, {i64(offset), value}, spec);
    }
  }
  const __sk_buff on_veth{.ifindex = u32(veth.ifindex())};
  probe.compare(transcript, {}, {.data = ip_frame(), .context = to_bytes(on_veth)});
}

TEST_CASE("tc programs store, pull and resize") {
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  Probe store("skb", "store");
  for (const i64 offset : {0, 20, 21, 96, 97, -1}) {
    for (const i64 flags : {0, 1, 2, 4}) {
      store.compare(transcript, {offset, 4, flags}, udp_packet(40));
      store.compare(transcript, {offset, 3, flags}, udp_packet(0, kChecksChecksum));
    }
  }
  for (const char* name : {"pull", "change_head", "change_tail", "change_type"}) {
    Probe probe("skb", name);
    for (const i64 size : {0, 3, 4, 13, 14, 60, 100, 101, 1000, 15964, 15965, 16064, 16065, -1}) {
      probe.compare(transcript, {size, 0}, udp_packet(40));
    }
    probe.compare(transcript, {60, 1}, udp_packet());
  }
}

TEST_CASE("VLAN tags are pushed and popped through the one beside the packet") {
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  Probe probe("skb", "vlans");
  const Bytes tagged = from_hex("020000000001 020000000002 88a8 0005 8100 0006 88b5 00010203");
  for (const RunSpec& packet :
       {udp_packet(), udp_packet(0, kChecksChecksum), RunSpec{.data = tagged}}) {
    for (const i64 pushes : {0, 1, 2, 3}) {
      for (const i64 pops : {0, 1, 2, 3}) {
        probe.compare(transcript, {pushes, pops, pushes == 2 ? htons(0x88a8) : 7}, packet);
      }
    }
  }
}

TEST_CASE("checksum fields are updated as the kernel updates them") {
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  for (const char* name : {"l3_replace", "l4_replace"}) {
    Probe probe("skb", name);
    for (const i64 offset : {18, 24, 25, 98, 100, 0x10000}) {
      for (const i64 flags : {0, 1, 2, 4, 0x10, 0x14, 0x22, 0x64, 0x90, 0x100}) {
        probe.compare(transcript, {offset, 0, 0x1234'5678, flags}, udp_packet());
        probe.compare(transcript, {offset, 0xffff, 0, flags}, udp_packet(0, kChecksChecksum));
      }
    }
  }
  Probe update_sum("skb", "update_sum");
  for (const i64 term : {0, 1, 0xffff}) {
    for (const u32 flags : {0U, kChecksChecksum}) {
      update_sum.compare(transcript, {term}, udp_packet(0, flags));
    }
  }
}

TEST_CASE("tunnel keys and redirects check their arguments") {
  Transcript transcript;
  Probe probe("skb", "send_by_tunnel");
  for (const i64 size : {4, 8, 22, 24, 28, 44}) {
    for (const i64 flags : {0, 1, 32}) probe.compare(transcript, {size, flags, 5, flags});
  }
}

}  // namespace compat
