#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "base/channel.hpp"
#include "dataplane/objects/object_store.hpp"
#include "protocol/test_run.hpp"

namespace xb::dataplane {

// Serves BPF_PROG_TEST_RUN on threads of its own, which borrow the caller's CPU slot.
class TestRunner {
 public:
  TestRunner(CpuSlots& slots, const ObjectStore& store) : slots_(slots), store_(store) {}
  ~TestRunner();

  Result<> start(const protocol::TestRun& request);

 private:
  struct Lane {
    Channel channel;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  CpuSlots& slots_;
  const ObjectStore& store_;
  std::list<Lane> lanes_;
};

}  // namespace xb::dataplane
