#pragma once

#include "broker/bpf/request.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/streams/streams.hpp"

namespace xb::broker {

// BPF_PROG_TEST_RUN. The dataplane runs the program, as the CPU that the caller is on.
struct TestRuns {
  Networks& networks;
  Mirrors& mirrors;
  DataplaneLink& dataplane;
  Publisher& publisher;
  Streams& streams;

  Result<Reply> run(Request& request) const;
};

}  // namespace xb::broker
