#pragma once

#include <list>

#include "dataplane/af_xdp/frame_pool.hpp"
#include "dataplane/workers/worker.hpp"

namespace xb::dataplane {

// Gives each AF_XDP queue a worker and a share of one of that worker's pools. For the control
// thread only.
class XskMemory {
 public:
  struct Share {
    u32 worker = 0;
    FramePool* pool = nullptr;
    u32 chunks = 0;
  };

  explicit XskMemory(const Workers& workers) : workers_(workers) {}

  // The worker with the fewest queues.
  [[nodiscard]] u32 idlest_worker() const;
  Result<Share> reserve(u32 worker, u32 queues_of_port);
  // `socket` has been closed. A device may still write to what it lent out for zero-copy, so that
  // share is never used again.
  void release(const Share& share, const void* socket, bool zero_copy);

 private:
  struct Pool {
    std::unique_ptr<FramePool> frames;
    u32 worker = 0;
    u32 queues = 0;
    u32 unreserved_chunks = 0;  // Of those for receiving.
  };

  const Workers& workers_;
  std::list<Pool> pools_;
};

}  // namespace xb::dataplane
