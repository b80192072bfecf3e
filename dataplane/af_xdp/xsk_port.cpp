#include "dataplane/af_xdp/xsk_port.hpp"

#include "dataplane/af_xdp/xsk_queue.hpp"

namespace xb::dataplane {

Result<std::unique_ptr<XskPort>> XskPort::plan(u32 queues, XskMemory& memory,
                                               const Workers& workers) {
  auto port = std::make_unique<XskPort>(memory, workers);
  const u32 first_worker = memory.idlest_worker();
  for (u32 index = 0; index < queues; ++index) {
    const auto share = TRY(memory.reserve((first_worker + index) % workers.size(), queues));
    port->queues_.push_back({share, std::make_unique<XskQueue>(*share.pool, share.chunks)});
  }
  return port;
}

XskPort::XskPort(XskMemory& memory, const Workers& workers) : memory_(memory), workers_(workers) {}

XskPort::~XskPort() {
  for (const Queue& queue : queues_) {
    queue.socket->close();
    memory_.release(queue.share, queue.socket.get(), binding_ && binding_->zero_copy);
  }
}

std::vector<protocol::XskPlan> XskPort::plans() const {
  std::vector<protocol::XskPlan> plans;
  plans.reserve(queues_.size());
  for (const Queue& queue : queues_) {
    plans.push_back({.memory = queue.share.pool->file(),
                     .memory_size = queue.share.pool->size(),
                     .rx_ring_size = queue.share.chunks});
  }
  return plans;
}

Result<> XskPort::map(const std::vector<SharedFd>& sockets) {
  if (binding_ || sockets.size() != queues_.size()) {
    return fail(EINVAL, "the port expects {} sockets, once", queues_.size());
  }
  for (size_t index = 0; index < sockets.size(); ++index) {
    TRY(queues_[index].socket->map(sockets[index]));
  }
  return {};
}

void XskPort::prepare_for(const protocol::PortConfig& next,
                          const std::function<void()>& /*pause*/) {
  if (binding_) return;
  binding_ = next.binding;
  for (const Queue& queue : queues_) queue.socket->set_binding(next.binding);
}

void XskPort::wire(u32 worker, const NetworkOutlets* network, Wiring& wiring) {
  if (network == nullptr) return;
  // A worker without a socket of its own on this port sends through the namespace's.
  Outlet* shared_outlet = network->wire.get();
  add_egress(*shared_outlet, wiring);
  for (u32 index = queues_.size(); index-- > 0;) {
    XskQueue& socket = *queues_[index].socket;
    if (queues_[index].share.worker != worker || !socket.is_open()) continue;
    const bool can_send = index < binding_->tx_queues;
    if (can_send) add_egress(socket, wiring);
    wiring.inlets.push_back({.queue = &socket,
                             .queue_index = index,
                             .config = *config,
                             .wire = can_send ? &socket : shared_outlet,
                             .stack = network->stack.get(),
                             .capture = capture.as<protocol::CaptureRing>()});
  }
}

protocol::PortCounters XskPort::read_counters() {
  protocol::PortCounters counters;
  for (const Queue& queue : queues_) {
    counters.queues.push_back(counters_of(*queue.socket, *workers_[queue.share.worker]));
    queue.socket->add_missed(counters.queues.back());
  }
  return counters;
}

}  // namespace xb::dataplane
