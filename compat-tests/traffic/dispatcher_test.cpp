// libxdp's dispatcher, whose functions its components replace as extensions.
#include <bpf/libbpf.h>
#include <xdp/libxdp.h>

#include <memory>

#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

using Component = std::unique_ptr<xdp_program, decltype(&xdp_program__close)>;

// The next one runs only after XDP_PASS.
Component open_component(const char* name, u32 priority) {
  const std::string path = beside_executable("traffic-components.bpf.o");
  xdp_program_opts options{.sz = sizeof(options), .prog_name = name, .open_filename = path.c_str()};
  xdp_program* program = xdp_program__create(&options);
  REQUIRE(libxdp_get_error(program) == 0);
  REQUIRE(xdp_program__set_run_prio(program, priority) == 0);
  return {program, xdp_program__close};
}

// `trail` has a digit for each component that has run.
Bytes frame_ordering(u8 verdict_of_one, u8 verdict_of_two, u8 trail = 0) {
  Bytes frame = test_frame();
  frame[14] = verdict_of_one;
  frame[15] = verdict_of_two;
  frame[16] = trail;
  return frame;
}

struct Dispatching {
  // It would comment on each of libxdp's probes.
  Dispatching() { libbpf_set_print(nullptr); }

  [[nodiscard]] int attach(const Component& component) const {
    return xdp_program__attach(component.get(), veth.ifindex(), XDP_MODE_NATIVE, 0);
  }

  [[nodiscard]] int detach(const Component& component) const {
    return xdp_program__detach(component.get(), veth.ifindex(), XDP_MODE_NATIVE, 0);
  }

  // In the order in which they run. A program that libxdp has attached directly is no component.
  [[nodiscard]] std::string components() const {
    xdp_multiprog* dispatcher = xdp_multiprog__get_from_ifindex(veth.ifindex());
    if (libxdp_get_error(dispatcher) != 0) return "no dispatcher";
    std::string names;
    for (xdp_program* each = xdp_multiprog__next_prog(nullptr, dispatcher); each != nullptr;
         each = xdp_multiprog__next_prog(each, dispatcher)) {
      names += std::string(names.empty() ? "" : " ") + xdp_program__name(each);
    }
    xdp_multiprog__close(dispatcher);
    return names;
  }

  VethPair veth;
  RawSocket wire = veth.peer_socket();
  RawSocket stack = veth.host_socket();
};

}  // namespace

TEST_CASE_METHOD(Dispatching, "libxdp's dispatcher runs two components by priority and verdict") {
  const Component one = open_component("one", 20);
  const Component two = open_component("two", 10);
  REQUIRE(attach(one) == 0);
  SKIP_UNLESS(under_broker() || components() == "one", "this host refuses extensions");
  REQUIRE(attach(two) == 0);
  CHECK(components() == "two one");

  wire.send(frame_ordering(XDP_PASS, XDP_DROP));
  wire.send(frame_ordering(XDP_DROP, XDP_PASS));
  wire.send(frame_ordering(XDP_PASS, XDP_PASS));
  CHECK(stack.receive() == frame_ordering(XDP_PASS, XDP_PASS, 21));
  wire.send(frame_ordering(XDP_TX, XDP_PASS));
  CHECK(wire.receive() == frame_ordering(XDP_TX, XDP_PASS, 21));
  wire.send(frame_ordering(XDP_DROP, XDP_TX));
  CHECK(wire.receive() == frame_ordering(XDP_DROP, XDP_TX, 2));

  REQUIRE(detach(two) == 0);
  CHECK(components() == "one");
  wire.send(frame_ordering(XDP_PASS, XDP_DROP));
  CHECK(stack.receive() == frame_ordering(XDP_PASS, XDP_DROP, 1));

  REQUIRE(detach(one) == 0);
  CHECK(components() == "no dispatcher");
  wire.send(frame_ordering(XDP_DROP, XDP_DROP));
  CHECK(stack.receive() == frame_ordering(XDP_DROP, XDP_DROP));
}

}  // namespace compat
