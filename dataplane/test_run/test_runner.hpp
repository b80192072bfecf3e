#pragma once

#include "dataplane/objects/object_store.hpp"
#include "protocol/test_run.hpp"

namespace xb::dataplane {

// Serves BPF_PROG_TEST_RUN on threads of its own, which borrow the caller's CPU slot.
class TestRunner {
 public:
  TestRunner(CpuSlots& slots, const ObjectStore& store);
  ~TestRunner();

  Result<> start(const protocol::TestRun& request);
};

}  // namespace xb::dataplane
