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
    u16 borrower = 0;  // Its place in the pool's ledger.

    [[nodiscard]] Ledger::Borrower& entry() const {
      return pool->memory()->ledger().borrowers.at(borrower);
    }
  };

  explicit XskMemory(const Workers& workers) : workers_(workers) {}

  static u32 least_ring_for(u32 device_ring, u32 queues_of_port);
  // The worker with the fewest queues.
  [[nodiscard]] u32 idlest_worker() const;
  Result<Share> reserve(u32 worker, u32 queues_of_port, u32 device_ring);

  // The share of an earlier dataplane's socket. It stays with its worker, unless their number has
  // changed: then it goes to `worker`.
  Result<Share> inherit(const SharedFd& file, u64 cookie, u32 worker);
  // Puts the inherited memory to use. Its sockets have corrected the ledger by then, so no further
  // one can be inherited.
  void deal_out_inherited();

  // If the kernel may still write to what the socket has borrowed, the share is never used again.
  void release(const Share& share, bool is_still_written);

 private:
  struct Pool {
    FramePool frames;
    u32 worker = 0;
    u32 queues = 0;
    bool in_use = false;
    bool has_all_memory = true;  // Not if the queues in that memory have gone to several workers.
  };

  static std::optional<u16> room_in(const Pool& pool, u32 ring_size);
  void deal_out(const PoolMemory& memory);
  Share enter(Pool& pool, u16 borrower);

  const Workers& workers_;
  std::list<Pool> pools_;
};

}  // namespace xb::dataplane
