#pragma once

#include "compat-tests/attach/route_socket.hpp"

namespace compat {

constexpr int kLoopback = 1;

// A veth pair to attach to, and two programs.
struct Attaching {
  VethPair veth;
  int v0 = veth.ifindex();
  Handle first = load_program(returning(XDP_PASS));
  Handle second = load_program(returning(XDP_PASS));
};

inline void check_refusal(const Outcome& outcome, int error, const std::string& text) {
  CHECK_THAT(outcome, FailsWith(error));
  CHECK(outcome.log == text);
}

}  // namespace compat
