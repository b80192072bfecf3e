#pragma once

#include <thread>

#include "base/shared_memory.hpp"
#include "base/wire.hpp"
#include "runtime/execution.hpp"
#include "runtime/streams/ring.hpp"

namespace xb::dataplane {

// Passes what kernel programs put into a ring buffer's half on to the ring itself, on a thread of
// its own. It is here because all producers of a ring must be in one process.
class RingFeed {
 public:
  // The ring's memory and `host` outlive it.
  static Result<std::unique_ptr<RingFeed>> start(SharedFd half, const runtime::Ring& ring,
                                                 const runtime::Host& host);
  ~RingFeed();

 private:
  RingFeed(SharedFd half, Mapping memory, Fd stop, const runtime::Ring& ring,
           const runtime::Host& host);
  void run() const;
  bool pass_on() const;

  SharedFd half_;
  Mapping memory_;
  Fd stop_;
  runtime::Ring from_;
  runtime::Ring to_;
  const runtime::Host& host_;
  std::thread thread_;
};

}  // namespace xb::dataplane
