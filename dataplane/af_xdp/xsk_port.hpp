#pragma once

#include "dataplane/af_xdp/xsk_memory.hpp"
#include "dataplane/kernel/socket_outlet.hpp"
#include "dataplane/ports/lasting_counters.hpp"
#include "dataplane/ports/port.hpp"

namespace xb::dataplane {

class XskQueue;

// A kernel interface, with an AF_XDP socket on each of its RX queues.
class XskPort final : public Port {
 public:
  XskPort(XskMemory& memory, const Workers& workers);
  ~XskPort() override;

  // Spreads new queues over the workers and sets memory aside for them. Each is then mapped.
  Result<std::vector<protocol::XskPlan>> plan(const protocol::PlanXskPort& request);
  Result<> map(u32 index, const protocol::XskFiles& files);
  // Or else: adds an earlier dataplane's next queue.
  Result<> inherit(const protocol::XskFiles& files, const SharedFd& counters);
  void note(const protocol::NoteNicLosses& losses);

  Result<> prepare_for(const protocol::ConfigurePort& next,
                       const std::function<void()>& pause) override;
  void wire(u32 worker, Outlet* network, Wiring& wiring) override;
  protocol::PortCounters read_counters() override;
  void finish() override;

 private:
  struct Queue {
    XskMemory::Share share;
    std::unique_ptr<XskQueue> socket;
    std::unique_ptr<SocketOutlet> stack;
    protocol::XskConfig config;
  };

  [[nodiscard]] u32 next_worker() const {
    return (first_worker_ + queues_.size()) % workers_.size();
  }
  Queue& add(const XskMemory::Share& share);
  static Result<> open(Queue& queue, const protocol::XskFiles& files);

  XskMemory& memory_;
  const Workers& workers_;
  u32 first_worker_;
  LastingCounters counters_;
  std::vector<Queue> queues_;
  bool is_inherited_ = false;
  bool has_started_ = false;
  u32 pass_device_ = 0;
};

}  // namespace xb::dataplane
