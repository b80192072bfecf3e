#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <thread>

#include "dataplane/workers/forwarder.hpp"

namespace xb::dataplane {

// A thread that polls its queues: it spins while frames come, and sleeps when they stop.
class Worker {
 public:
  struct Options {
    std::optional<u32> cpu;  // Unpinned, it runs programs as CPU 0.
    bool always_spin = false;
  };

  static Result<std::unique_ptr<Worker>> start(CpuSlots& slots, const ObjectStore& store,
                                               const Options& options);
  ~Worker();

  [[nodiscard]] u32 numa_node() const { return numa_node_; }

  // Runs `task` on the worker's thread between two bursts, and waits for it. For one thread only.
  void execute(const std::function<void()>& task);
  void rewire(Wiring wiring);

 private:
  using Clock = std::chrono::steady_clock;

  Worker(std::unique_ptr<Forwarder> forwarder, Fd doorbell, bool always_spin);
  Result<> settle(std::optional<u32> cpu);
  void run();
  void run_task();
  void rest(Clock::duration idle_for);

  std::unique_ptr<Forwarder> forwarder_;
  Fd doorbell_;
  bool always_spin_;
  bool stopping_ = false;
  u32 numa_node_ = 0;
  std::vector<pollfd> watched_;
  alignas(64) std::atomic<const std::function<void()>*> task_ = nullptr;
  std::thread thread_;
};

using Workers = std::vector<std::unique_ptr<Worker>>;

}  // namespace xb::dataplane
