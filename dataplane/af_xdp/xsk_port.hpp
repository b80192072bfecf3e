#pragma once

#include "dataplane/af_xdp/xsk_memory.hpp"
#include "dataplane/ports/port.hpp"

namespace xb::dataplane {

class XskQueue;

// A kernel interface, with an AF_XDP socket on each of its RX queues.
class XskPort final : public Port {
 public:
  // Spreads the queues over the workers and sets memory aside for them.
  static Result<std::unique_ptr<XskPort>> plan(u32 queues, XskMemory& memory,
                                               const Workers& workers);
  XskPort(XskMemory& memory, const Workers& workers);
  ~XskPort() override;

  [[nodiscard]] std::vector<protocol::XskPlan> plans() const;
  Result<> map(const std::vector<SharedFd>& sockets);

  void prepare_for(const protocol::PortConfig& next, const std::function<void()>& pause) override;
  void wire(u32 worker, const NetworkOutlets* network, Wiring& wiring) override;
  protocol::PortCounters read_counters() override;

 private:
  struct Queue {
    XskMemory::Share share;
    std::unique_ptr<XskQueue> socket;
  };

  XskMemory& memory_;
  const Workers& workers_;
  std::vector<Queue> queues_;
  std::optional<protocol::XskBinding> binding_;
};

}  // namespace xb::dataplane
