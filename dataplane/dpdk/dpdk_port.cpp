#include "dataplane/dpdk/dpdk_port.hpp"

#include <linux/if_tun.h>
#include <rte_timer.h>
#include <sys/ioctl.h>

#include <deque>

#include "base/files.hpp"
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

  Result<> start(const std::vector<rte_mempool*>& pools,
                 const std::optional<protocol::DeviceState>& state) {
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
    TRY(device_.start(std::move(rx_pools)));
    state_ = state.value_or(protocol::DeviceState{.address = device_.describe().address});
    report(device_.follow(state_));
    return {};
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
      watch();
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

  void watch() override {
    rte_timer_manage();  // ENA's watchdog is such a timer.
    if (device_.asks_for_reset() && !std::exchange(needs_privileges_, true)) {
      log::warning("{}: the device needs a reset, so the dataplane starts again", name_);
    }
    const int carrier = device_.has_carrier() ? 1 : 0;
    if (tap_ && std::exchange(carrier_, carrier) != carrier) {
      ::ioctl(tap_->get(), TUNSETCARRIER, &carrier);
    }
  }

  [[nodiscard]] bool needs_privileges() const override { return needs_privileges_; }

  Result<> prepare_for(const protocol::ConfigurePort& request,
                       const std::function<void()>& pause) override {
    const protocol::PortConfig& next = request.config;
    if (const Result<> listed = device_.receive_also(request.further_addresses); !listed) {
      report({listed.error()});
    }
    if (config && request.device == state_) return {};
    pause();
    if (request.device != state_) TRY(change_to(request.device));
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
  // The kernel has accepted the change already, so a refusal can only be logged.
  void report(const std::vector<Error>& refusals) const {
    for (const Error& each : refusals)
      log::error("{}: the device cannot follow: {}", name_, each.text());
  }

  Result<> change_to(const protocol::DeviceState& next) {
    // Without privileges, DPDK's heap cannot grow either.
    const auto lacks_privilege = [](const Error& refusal) {
      return refusal.code == EPERM || refusal.code == EACCES || refusal.code == ENOMEM;
    };
    if (!device_.is_changed_through_the_kernel()) {
      const std::vector<Error> refusals = device_.follow(next);
      if (std::none_of(refusals.begin(), refusals.end(), lacks_privilege)) {
        report(refusals);
        state_ = next;
        return {};
      }
    }
    log::warning("{}: this change takes privileges, so the dataplane starts again", name_);
    needs_privileges_ = true;
    return fail(EPIPE, "the dataplane has ended");
  }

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
  protocol::DeviceState state_;  // What the device was last asked for.
  bool needs_privileges_ = false;
};

std::optional<protocol::DeviceState> last_state_of(const protocol::DpdkPortSetting& port,
                                                   const std::string& directory) {
  using File = protocol::DeviceStateFile;
  const std::string bytes = read_file(File::path(directory, port.name)).value_or("");
  const Result<File> file = decode<File>({Bytes(bytes.begin(), bytes.end())});
  if (!file || file->version != File::kVersion || file->device != port.device) return std::nullopt;
  return file->state;
}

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
  u32 mbufs_each = Ethdev::kRingSize;
  for (const Ethdev& device : devices) mbufs_each += device.mbufs_in_rings();
  const std::vector<rte_mempool*> pools = TRY(create_mbuf_pools(workers, mbufs_each, bus_devices));

  std::vector<std::unique_ptr<DpdkPort>> ports;
  for (u32 index = 0; index < devices.size(); ++index) {
    const protocol::DpdkPortSetting& setting = settings.ports[index];
    auto port = std::make_unique<EthdevPort>(setting.name, devices[index], workers, index);
    TRY(about_port(setting, port->start(pools, last_state_of(setting, settings.directory))));
    ports.push_back(std::move(port));
  }
  return ports;
}

}  // namespace xb::dataplane
