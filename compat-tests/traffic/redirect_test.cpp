#include <bpf/libbpf.h>

#include "compat-tests/traffic/rig.hpp"

namespace compat {
namespace {

struct EntryValue {
  u32 target;
  int program = 0;
};

void put_entry(const Rig& rig, order kind, u32 key, const EntryValue& value) {
  const char* map = kind == ORDER_CPUMAP   ? "cpus"
                    : kind == ORDER_DEVMAP ? "devices"
                                           : "hashed_devices";
  must(update(rig.object.map(map), key, value), "store an entry");
}

Bytes stamped(order kind, u32 stamp) {
  Bytes frame = test_frame(64, kind);
  frame[15] += stamp;
  return frame;
}

}  // namespace

TEST_CASE("bpf_redirect reaches an interface with or without a program of its own") {
  const Rig rig;
  const Branch branch(rig, "b0");
  const Bytes frame = test_frame(64, ORDER_REDIRECT);
  rig.set({.target = branch.ifindex});
  rig.wire.send(frame);
  CHECK(branch.wire.receive() == frame);

  const Handle link = link_xdp(rig.object.program("obey"), branch.ifindex);
  REQUIRE_THAT(link, Succeeds());
  rig.wire.send(frame);
  CHECK(branch.wire.receive() == frame);
  branch.wire.send(frame);
  CHECK(branch.wire.receive() == frame);

  rig.set({.target = static_cast<u32>(rig.veth.ifindex())});
  branch.wire.send(frame);
  CHECK(rig.wire.receive() == frame);
  CHECK(rig.stack_got_nothing());
}

TEST_CASE("a redirect that cannot be carried out drops the frame") {
  const Rig rig;
  const Branch branch(rig, "b0", 1000);
  for (const u32 absent : {0, 999}) {
    rig.set({.target = absent});
    rig.wire.send(test_frame(64, ORDER_REDIRECT));
    CHECK(rig.stack_got_nothing());
  }
  rig.set({.target = branch.ifindex});
  rig.wire.send(test_frame(1019, ORDER_REDIRECT));
  rig.wire.send(test_frame(1014, ORDER_REDIRECT));
  CHECK(branch.wire.receive() == test_frame(1014, ORDER_REDIRECT));
  CHECK_FALSE(rig.wire.receive(0ms));
}

TEST_CASE("a devmap sends to its entry, after the entry's program") {
  const order kind = GENERATE(ORDER_DEVMAP, ORDER_DEVMAP_HASH);
  const Rig rig;
  const Branch branch(rig, "b0");
  const Bytes frame = test_frame(64, kind);
  rig.set({.target = 7, .flags = XDP_PASS});
  rig.wire.send(frame);
  CHECK(rig.stack.receive() == frame);

  put_entry(rig, kind, 7, {branch.ifindex, rig.object.program("on_device")});
  rig.wire.send(frame);
  CHECK(branch.wire.receive() == stamped(kind, branch.ifindex));
  CHECK(rig.seen("at_entry").egress_ifindex == branch.ifindex);
  CHECK(rig.seen("at_entry").ingress_ifindex == static_cast<u32>(rig.veth.ifindex()));

  rig.object.write<u32>("entry_verdict", XDP_DROP);
  rig.wire.send(frame);
  REQUIRE(wait_until([&] { return rig.seen("at_entry").runs == 2; }));
  put_entry(rig, kind, 7, {branch.ifindex});
  rig.wire.send(frame);
  CHECK(branch.wire.receive() == frame);
}

TEST_CASE("a devmap's entry names an interface in the namespace of whoever stored it") {
  const Rig rig;
  const NetworkNamespace elsewhere;
  elsewhere.run("ip link add near up type veth peer name far && ip link set far up");
  elsewhere.run("ethtool -K far gro on");
  const RawSocket far(elsewhere, "far");
  {
    const NetworkNamespace::Visit visit(elsewhere);
    put_entry(rig, ORDER_DEVMAP, 0, {static_cast<u32>(ifindex_of("near"))});
  }
  rig.wire.send(test_frame(64, ORDER_DEVMAP));
  CHECK(far.receive() == test_frame(64, ORDER_DEVMAP));
}

TEST_CASE("a broadcast gives each entry a frame of its own") {
  const order kind = GENERATE(ORDER_DEVMAP, ORDER_DEVMAP_HASH);
  const Rig rig;
  const Branch plain(rig, "b0");
  const Branch stamping(rig, "b1");
  put_entry(rig, kind, 0, {stamping.ifindex, rig.object.program("on_device")});
  put_entry(rig, kind, 1, {static_cast<u32>(rig.veth.ifindex())});
  put_entry(rig, kind, 63, {plain.ifindex});

  for (const u32 exclude : {0U, u32{BPF_F_EXCLUDE_INGRESS}}) {
    rig.set({.flags = BPF_F_BROADCAST | exclude});
    for (int i = 0; i < 40; ++i) rig.wire.send(test_frame(64, kind));
    for (int i = 0; i < 40; ++i) {
      REQUIRE(plain.wire.receive() == test_frame(64, kind));
      REQUIRE(stamping.wire.receive() == stamped(kind, stamping.ifindex));
      if (exclude == 0) REQUIRE(rig.wire.receive() == test_frame(64, kind));
    }
  }
  CHECK(rig.stack_got_nothing());
  CHECK_FALSE(rig.wire.receive(0ms));
}

TEST_CASE("a cpumap runs its entry's program as that CPU, and then the stack has the frame") {
  const Rig rig;
  const Branch branch(rig, "b0");
  const Bytes frame = test_frame(64, ORDER_CPUMAP);
  const u32 cpu = libbpf_num_possible_cpus() > 1 ? 1 : 0;
  rig.set({.verdict = branch.ifindex, .target = cpu});
  put_entry(rig, ORDER_CPUMAP, cpu, {192});
  rig.wire.send(frame);
  CHECK(rig.stack.receive() == frame);

  put_entry(rig, ORDER_CPUMAP, cpu, {192, rig.object.program("on_cpu")});
  rig.wire.send(frame);
  CHECK(rig.stack.receive() == stamped(ORDER_CPUMAP, 100));
  CHECK(rig.seen("at_entry").cpu == cpu);
  CHECK(rig.seen("at_entry").ingress_ifindex == static_cast<u32>(rig.veth.ifindex()));

  rig.object.write<u32>("entry_verdict", XDP_REDIRECT);
  rig.wire.send(frame);
  CHECK(branch.wire.receive() == stamped(ORDER_CPUMAP, 100));

  rig.object.write<u32>("entry_verdict", XDP_DROP);
  rig.wire.send(frame);
  REQUIRE(wait_until([&] { return rig.seen("at_entry").runs == 3; }));
  CHECK(rig.stack_got_nothing());
}

}  // namespace compat
