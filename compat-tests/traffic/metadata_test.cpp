#include <linux/if_link.h>

#include "compat-tests/support/compat.hpp"
#include "compat-tests/traffic/traffic.h"

namespace compat {
namespace {

// A veth pair whose host end runs metadata.bpf.c.
struct Labelling {
  explicit Labelling(u32 mode) {
    must(update(object.map("next"), 0, object.program("decide")), "store the program");
    link = link_xdp(object.program("add_label"), veth.ifindex(), mode);
    must(link, "attach");
  }

  [[nodiscard]] metadata_sighting seen(const std::string& where) const {
    return object.read<metadata_sighting>(where);
  }

  VethPair veth;
  Object object = Object::load("metadata");
  Handle link;
  RawSocket wire = veth.peer_socket();
  RawSocket stack = veth.host_socket();
};

}  // namespace

TEST_CASE("metadata survives a tail call, and is no part of the frame that leaves") {
  SKIP_UNLESS(host_allows_adjust_meta(), "this host refuses bpf_xdp_adjust_meta");
  const Labelling rig(GENERATE(XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE));
  const Bytes sent = test_frame(300);
  for (const u32 verdict : {XDP_PASS, XDP_TX}) {
    for (const int head : {0, -100, 20}) {
      CAPTURE(verdict, head);
      rig.object.write("plan", plan{.verdict = verdict, .head = head});
      rig.object.write("after_tail_call", metadata_sighting{});
      rig.wire.send(sent);
      const std::optional<Bytes> got = (verdict == XDP_PASS ? rig.stack : rig.wire).receive();
      REQUIRE(got);
      REQUIRE(got->size() == sent.size() - head);
      CHECK(hex(ByteView(*got).first(14)) == hex(ByteView(sent).first(14)));
      CHECK(hex(ByteView(*got).last(260)) == hex(ByteView(sent).last(260)));
      CHECK(rig.seen("after_tail_call").size == METADATA_SIZE);
      CHECK(rig.seen("after_tail_call").label == METADATA_LABEL);
    }
  }
}

TEST_CASE("a frame arrives without metadata, even in a buffer that has held some") {
  SKIP_UNLESS(host_allows_adjust_meta(), "this host refuses bpf_xdp_adjust_meta");
  const Labelling rig(XDP_FLAGS_DRV_MODE);
  rig.object.write("plan", plan{.verdict = XDP_TX});
  // More in all than any ring holds.
  for (int round = 0; round < 50; ++round) {
    for (int frame = 0; frame < 100; ++frame) rig.wire.send(test_frame());
    for (int frame = 0; frame < 100; ++frame) {
      if (rig.wire.receive() != test_frame()) FAIL("frame " << frame << " of round " << round);
    }
    REQUIRE(rig.seen("on_arrival").size == 0);
  }
}

TEST_CASE("metadata reaches the program of a devmap's or cpumap's entry") {
  SKIP_UNLESS(host_allows_adjust_meta(), "this host refuses bpf_xdp_adjust_meta");
  const order kind = GENERATE(ORDER_DEVMAP, ORDER_CPUMAP);
  const Labelling rig(XDP_FLAGS_DRV_MODE);
  constexpr int kQueueSize = 192;
  const std::array device{rig.veth.ifindex(), rig.object.program("on_device")};
  const std::array cpu{kQueueSize, rig.object.program("on_cpu")};
  must(update(rig.object.map("devices"), 0, device), "store an entry");
  must(update(rig.object.map("cpus"), 0, cpu), "store an entry");

  rig.object.write("plan", plan{.verdict = XDP_REDIRECT, .target = kind});
  rig.wire.send(test_frame());
  CHECK((kind == ORDER_DEVMAP ? rig.wire : rig.stack).receive() == test_frame());
  CHECK(rig.seen("at_entry").size == METADATA_SIZE);
  CHECK(rig.seen("at_entry").label == METADATA_LABEL);
}

}  // namespace compat
