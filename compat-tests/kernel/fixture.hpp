#pragma once

#include "compat-tests/support/compat.hpp"

namespace compat {

inline Handle load_tc(const Code& body = {}) {
  return load_program({body, returning(0)}, {.type = BPF_PROG_TYPE_SCHED_CLS});
}

inline Handle link_tc(int program, int ifindex) {
  abi::Attr attr{};
  attr.link_create.prog_fd = program;
  attr.link_create.target = ifindex;
  attr.link_create.attach_type = abi::kAttachTcxIngress;
  return Handle(bpf(BPF_LINK_CREATE, attr));
}

// A veth pair whose host end may get an XDP and a tc program.
struct Hooks {
  // Returns once a frame has met both.
  void send_one() const {
    wire.send(test_frame());
    REQUIRE(stack.receive() == test_frame());
  }

  VethPair veth;
  int v0 = veth.ifindex();
  RawSocket wire = veth.peer_socket();
  RawSocket stack = veth.host_socket();
  Handle counter = create_array({.value_size = 8, .max_entries = 1});
};

}  // namespace compat

#define NEEDS_TCX() SKIP_BEFORE_LINUX(6, 6, "tcx")
