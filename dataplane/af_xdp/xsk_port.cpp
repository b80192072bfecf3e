#include "dataplane/af_xdp/xsk_port.hpp"

#include "dataplane/af_xdp/xsk_queue.hpp"

namespace xb::dataplane {
namespace {

Result<u64> cookie_of(const SharedFd& socket) {
  u64 cookie = 0;
  socklen_t size = sizeof(cookie);
  TRY(checked(::getsockopt(socket->get(), SOL_SOCKET, SO_COOKIE, &cookie, &size), "SO_COOKIE"));
  return cookie;
}

// Sends by one interface, whichever a parcel names.
class Readdressed final : public Outlet {
 public:
  Readdressed(Outlet& network, u32 ifindex) : network_(network), ifindex_(ifindex) {}

  void send(std::span<const Parcel> batch, QueueCounters& counters) override {
    std::array<Parcel, kBurstSize> parcels;
    for (size_t i = 0; i < batch.size(); ++i) parcels[i] = {batch[i].packet, ifindex_};
    network_.send({parcels.data(), batch.size()}, counters);
  }

 private:
  Outlet& network_;
  u32 ifindex_;
};

}  // namespace

XskPort::XskPort(XskMemory& memory, const Workers& workers)
    : memory_(memory), workers_(workers), first_worker_(memory.idlest_worker()) {}

// The broker stops steering to a port that has started before it closes it. Of any other we cannot
// be sure, and a device may go on writing to what it has for zero-copy.
XskPort::~XskPort() {
  XskPort::finish();
  for (Queue& queue : queues_) {
    const bool has_lent = is_inherited_ || queue.socket->is_open();
    queue.socket.reset();
    memory_.release(queue.share, has_started_ ? queue.config.binding.zero_copy : has_lent);
  }
}

XskPort::Queue& XskPort::add(const XskMemory::Share& share) {
  auto socket = std::make_unique<XskQueue>(*share.pool, share.borrower, share.entry().ring_size,
                                           counters_.of(queues_.size()).by_worker);
  return queues_.emplace_back(Queue{share, std::move(socket)});
}

Result<> XskPort::open(Queue& queue, const protocol::XskFiles& files) {
  queue.stack = std::make_unique<SocketOutlet>(files.stack_socket);
  return queue.socket->map(files.socket);
}

Result<std::vector<protocol::XskPlan>> XskPort::plan(const protocol::PlanXskPort& request) {
  const u32 queues = request.queues;
  counters_ = TRY(LastingCounters::map(request.counters, queues));
  counters_.merge_queues_from(queues, counters_.of(0).by_worker);
  std::vector<protocol::XskPlan> plans;
  for (u32 index = 0; index < queues; ++index) {
    const XskMemory::Share share =
        add(TRY(memory_.reserve(next_worker(), queues, request.device_ring))).share;
    counters_.of(index).change_device();
    plans.push_back({.memory = share.pool->memory()->file(),
                     .memory_size = share.pool->memory()->size(),
                     .rx_ring_size = share.entry().ring_size});
  }
  return plans;
}

Result<> XskPort::map(u32 index, const protocol::XskFiles& files) {
  if (index >= queues_.size() || queues_[index].socket->is_open()) {
    return fail(EINVAL, "the port expects no socket for queue {}", index);
  }
  Queue& queue = queues_[index];
  queue.share.entry().cookie = TRY(cookie_of(files.socket));
  TRY(open(queue, files));
  // A driver that finds no buffers at bind receives nothing until it is woken.
  workers_[queue.share.worker]->execute([&] { queue.socket->refill(); });
  return {};
}

Result<> XskPort::inherit(const protocol::XskFiles& files, const SharedFd& counters) {
  if (queues_.empty()) counters_ = TRY(LastingCounters::map(counters, 1));
  if (has_started_ || queues_.size() >= counters_.capacity()) {
    return fail(EINVAL, "the port expects no further queue");
  }
  is_inherited_ = true;
  Queue& queue =
      add(TRY(memory_.inherit(files.memory, TRY(cookie_of(files.socket)), next_worker())));
  TRY(open(queue, files));
  queue.socket->resume();
  return {};
}

// NICs do not count these by queue.
void XskPort::note(const protocol::NoteNicLosses& losses) {
  counters_.of(0).note_nic_losses(losses.total, losses.is_first);
}

Result<> XskPort::prepare_for(const protocol::ConfigurePort& next,
                              const std::function<void()>& pause) {
  const auto is_bound = [](const Queue& queue) { return queue.socket->is_bound(); };
  if (next.queues.size() != queues_.size() ||
      !std::all_of(queues_.begin(), queues_.end(), is_bound)) {
    return fail(ENODEV, "the port's sockets are not bound");
  }
  for (size_t index = 0; index < queues_.size(); ++index) {
    if (queues_[index].share.entry().ring_size <
        XskMemory::least_ring_for(next.queues[index].device_ring, queues_.size())) {
      return fail(ENODEV, "the NIC's rings have outgrown the port's");
    }
  }
  for (size_t index = 0; index < queues_.size(); ++index)
    queues_[index].config = next.queues[index];
  if (has_started_ && pass_device_ == next.pass_device) return {};
  pause();
  has_started_ = true;
  pass_device_ = next.pass_device;
  for (const Queue& queue : queues_) {
    queue.socket->configure(queue.config);
    queue.stack->send_all_on(pass_device_);
  }
  return {};
}

void XskPort::wire(u32 worker, Outlet* network, Wiring& wiring) {
  if (network == nullptr) return;
  // A worker without a socket of its own on this port sends through the namespace's.
  add_egress(config->ifindex, *network, wiring);
  for (u32 index = queues_.size(); index-- > 0;) {
    const Queue& queue = queues_[index];
    if (queue.share.worker != worker) continue;
    const protocol::XskBinding& binding = queue.config.binding;
    Inlet inlet{.queue = queue.socket.get(),
                .queue_index = binding.queue,
                .config = *config,
                .wire = queue.socket.get(),
                .stack = queue.stack.get(),
                .capture = capture.as<protocol::CaptureRing>()};
    inlet.config.ifindex = binding.ifindex;
    inlet.config.master = queue.config.master;
    inlet.config.partial_checksums = queue.config.partial_checksums;
    inlet.config.gro = queue.config.gro;
    if (queue.config.can_send) {
      add_egress(binding.ifindex, *queue.socket, wiring);
    } else {
      wiring.own_outlets.push_back(std::make_shared<Readdressed>(*network, config->ifindex));
      inlet.wire = wiring.own_outlets.back().get();
    }
    wiring.inlets.push_back(inlet);
  }
}

protocol::PortCounters XskPort::read_counters() {
  protocol::PortCounters counters;
  for (u32 index = 0; index < queues_.size(); ++index) {
    const Queue& queue = queues_[index];
    LastingCounters::Queue& lasting = counters_.of(index);
    lasting.by_device = queue.socket->missed();
    workers_[queue.share.worker]->execute([&] {
      lasting.by_worker = queue.socket->counters;
      counters.queues.push_back(lasting.total());
    });
  }
  return counters;
}

void XskPort::finish() {
  if (!has_started_) return;
  for (u32 index = 0; index < queues_.size(); ++index) {
    queues_[index].socket->finish();
    counters_.of(index).by_device = queues_[index].socket->missed();
  }
}

}  // namespace xb::dataplane
