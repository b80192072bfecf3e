#include "dataplane/dpdk/dpdk_port.hpp"

#include <linux/if_tun.h>
#include <sys/ioctl.h>

#include <deque>

#include "base/log.hpp"
#include "dataplane/dpdk/eal.hpp"
#include "dataplane/dpdk/ethdev.hpp"
#include "dataplane/dpdk/ethdev_queues.hpp"
#include "dataplane/dpdk/mbuf_pool.hpp"
#include "dataplane/kernel/tap.hpp"
#include "dataplane/ports/lasting_counters.hpp"

namespace xb::dataplane {
namespace {

class EthdevPort final : public DpdkPort {
 public:
  // Queue 0 goes to `first_worker`, and the next queues to the next workers.
  EthdevPort(std::string name, Ethdev device, const Workers& workers, u32 first_worker)
      : name_(std::move(name)),
        device_(std::move(device)),
        workers_(workers),
        first_worker_(first_worker % workers.size()),
        tx_locks_(device_.tx_queues()) {}

  Result<> start(const std::vector<rte_mempool*>& pools) {
    std::vector<rte_mempool*> rx_pools;
    for (u16 queue = 0; queue < device_.rx_queues(); ++queue) {
      rx_queues_.emplace_back(device_.id(), queue);
      rx_pools.push_back(pools[worker_of(queue)]);
    }
    const bool shared = device_.tx_queues() < workers_.size();
    for (u32 worker = 0; worker < workers_.size(); ++worker) {
      const u16 queue = queue_of(worker) % device_.tx_queues();
      outlets_.emplace_back(device_.id(), queue, pools[worker],
                            shared ? &tx_locks_[queue] : nullptr);
    }
    return device_.start(std::move(rx_pools));
  }

  Result<protocol::DpdkDevice> connect(const SharedFd& tap, const SharedFd& counters) override {
    if (!tap_) {
      lasting_ = TRY(LastingCounters::map(counters, rx_queues_.size()));
      from_stack_ = TRY(TapQueue::create(tap));
      from_stack_->counters = lasting_.from_stack().by_worker;
      for (u32 queue = 0; queue < rx_queues_.size(); ++queue) {
        rx_queues_[queue].counters = lasting_.of(queue).by_worker;
      }
      // A port that has fewer queues now keeps its totals.
      lasting_.merge_queues_from(rx_queues_.size(), rx_queues_.front().counters);
      lasting_.of(0).change_device();
      device_.reset_missed();
      for (size_t worker = 0; worker < workers_.size(); ++worker) to_stack_.emplace_back(tap);
      tap_ = tap;
      report_carrier();
    }
    return device_.describe();
  }

  void disconnect() override {
    finish();
    to_stack_.clear();
    from_stack_.reset();
    tap_.reset();
    carrier_.reset();
    capture = {};
  }

  void finish() override {
    if (tap_) read_counters();
  }

  void report_carrier() override {
    const int carrier = device_.has_carrier() ? 1 : 0;
    if (tap_ && std::exchange(carrier_, carrier) != carrier) {
      ::ioctl(tap_->get(), TUNSETCARRIER, &carrier);
    }
  }

  Result<> prepare_for(const protocol::ConfigurePort& request,
                       const std::function<void()>& pause) override {
    const protocol::PortConfig& next = request.config;
    const auto device_state = [](const protocol::PortConfig& of) {
      return std::tie(of.mtu, of.up, of.address, of.promiscuous);
    };
    if (config && device_state(*config) == device_state(next)) return {};
    pause();
    // The kernel has accepted the change already, so a refusal can only be logged.
    for (const Result<>& changed :
         {device_.set_mtu(next.mtu), device_.set_address(next.address),
          device_.set_promiscuous(next.promiscuous), device_.set_up(next.up)}) {
      if (!changed) log::error("{}: the device cannot follow: {}", name_, changed.error().text());
    }
    for (EthdevRxQueue& queue : rx_queues_) queue.follow(next);
    for (EthdevOutlet& outlet : outlets_) outlet.follow(device_);
    if (max_frame_size(next.mtu) > device_.longest_sendable_frame()) {
      log::error(
          "{}: frames of more than {} bytes will be dropped; give both ends bsize={} or more",
          name_, device_.longest_sendable_frame(), max_frame_size(next.mtu));
    }
    return {};
  }

  void wire(u32 worker, Outlet* /*network*/, Wiring& wiring) override {
    if (!tap_ || !device_.is_running()) return;
    add_egress(config->ifindex, outlets_[worker], wiring);
    Inlet inlet{.queue_index = queue_of(worker),
                .config = *config,
                .wire = &outlets_[worker],
                .stack = &to_stack_[worker],
                .capture = capture.as<protocol::CaptureRing>()};
    if (inlet.queue_index < rx_queues_.size()) {
      inlet.queue = &rx_queues_[inlet.queue_index];
      wiring.inlets.push_back(inlet);
    }
    if (worker == first_worker_) {
      inlet.queue = from_stack_.get();
      inlet.capture = nullptr;
      inlet.config.program_id = 0;
      inlet.verdict_without_program = XDP_TX;
      wiring.inlets.push_back(inlet);
    }
  }

  protocol::PortCounters read_counters() override {
    // Devices do not count these by queue.
    lasting_.of(0).by_device = device_.missed();
    protocol::PortCounters counters;
    for (u32 queue = 0; queue < rx_queues_.size(); ++queue) {
      lasting_.of(queue).by_worker = counters_of(rx_queues_[queue], *workers_[worker_of(queue)]);
      counters.queues.push_back(lasting_.of(queue).total());
    }
    counters.from_stack = counters_of(*from_stack_, *workers_[first_worker_]);
    lasting_.from_stack().by_worker = counters.from_stack;
    return counters;
  }

 private:
  [[nodiscard]] u32 worker_of(u32 queue) const { return (first_worker_ + queue) % workers_.size(); }
  [[nodiscard]] u32 queue_of(u32 worker) const {
    return (worker + workers_.size() - first_worker_) % workers_.size();
  }

  std::string name_;
  Ethdev device_;
  const Workers& workers_;
  u32 first_worker_;
  std::vector<std::mutex> tx_locks_;
  std::deque<EthdevRxQueue> rx_queues_;
  std::deque<EthdevOutlet> outlets_;  // One for each worker, as are the next.
  std::deque<TapOutlet> to_stack_;
  std::unique_ptr<TapQueue> from_stack_;
  SharedFd tap_;
  LastingCounters lasting_;  // Brought up to date whenever the counters are read.
  std::optional<int> carrier_;
};

template <typename T>
Result<T> about_port(const protocol::DpdkPortSetting& port, Result<T> result) {
  if (!result) return fail(result.error().code, "{}: {}", port.name, result.error().text());
  return result;
}

}  // namespace

Result<std::vector<std::unique_ptr<DpdkPort>>> open_dpdk_ports(const protocol::Settings& settings,
                                                               const Workers& workers) {
  TRY(start_eal(settings));
  std::vector<Ethdev> devices;
  std::vector<rte_device*> bus_devices;
  for (const protocol::DpdkPortSetting& port : settings.ports) {
    const u16 id = TRY(about_port(port, probe_device(port)));
    if (std::any_of(devices.begin(), devices.end(),
                    [&](const Ethdev& d) { return d.id() == id; })) {
      return fail(EEXIST, "{}: {} serves another port already", port.name, port.device);
    }
    devices.push_back(TRY(about_port(port, Ethdev::open(id, workers.size()))));
    bus_devices.push_back(devices.back().bus_device());
  }

  // Every ring of a worker may be full at once, while it copies a burst of the largest frames.
  const u32 mbufs_each = (2 * devices.size() + 1) * Ethdev::kRingSize;
  const std::vector<rte_mempool*> pools = TRY(create_mbuf_pools(workers, mbufs_each, bus_devices));

  std::vector<std::unique_ptr<DpdkPort>> ports;
  for (u32 index = 0; index < devices.size(); ++index) {
    const protocol::DpdkPortSetting& setting = settings.ports[index];
    auto port = std::make_unique<EthdevPort>(setting.name, devices[index], workers, index);
    TRY(about_port(setting, port->start(pools)));
    ports.push_back(std::move(port));
  }
  return ports;
}

}  // namespace xb::dataplane
