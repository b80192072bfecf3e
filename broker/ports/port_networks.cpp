#include "broker/ports/port_networks.hpp"

#include <net/if.h>

#include <algorithm>
#include <thread>

#include "base/log.hpp"
#include "broker/ports/sockets.hpp"

namespace xb::broker {
namespace {

constexpr std::chrono::milliseconds kLingerTime{250};

}  // namespace

Result<> PortNetworks::restore() {
  TRY(around_.vault.restore<ReturnTag>([&](const ReturnTag& record) -> Result<> {
    return_tag_ = record.tag;
    return {};
  }));
  return around_.vault.restore<Record>([&](Record record) -> Result<> {
    std::erase(record.wire_sockets, nullptr);
    // Nothing has held the namespace then, and its id may be another's by now.
    if (record.wire_sockets.empty() && !record.pass_device.tap) return fail(ESTALE);
    networks_[record.id].record = record;
    return {};
  });
}

void PortNetworks::dismantle(Vault& vault) {
  (void)vault.restore<ReturnTag>([](const ReturnTag& /*record*/) { return fail(ESTALE); });
  (void)vault.restore<Record>([](const Record& record) {
    record.pass_device.remove();
    return fail(ESTALE);
  });
}

PortNetworks::Network& PortNetworks::entry_for(const NetworkNamespace& network) {
  Network& entry = networks_[network.id()];
  entry.record.id = network.id();
  return entry;
}

void PortNetworks::on_dataplane_connected() {
  for (auto& [id, entry] : networks_) entry.is_open = false;
}

Result<> PortNetworks::open(const std::shared_ptr<NetworkNamespace>& network) {
  return entry_for(*network).is_open ? Result<>() : update(network);
}

Result<> PortNetworks::update(const std::shared_ptr<NetworkNamespace>& network) {
  Network& entry = entry_for(*network);
  std::vector<SharedFd>& sockets = entry.record.wire_sockets;
  const size_t workers = std::max<size_t>(around_.settings.cpus.size(), 1);
  if (sockets.size() != workers) {
    while (sockets.size() < workers) sockets.push_back(share(TRY(open_wire_socket(*network))));
    sockets.resize(workers);
    (void)around_.vault.keep(entry.record);  // At worst the next broker makes others.
  }
  const Result<protocol::Bypass> wanted = bypass_for(network);
  const protocol::Bypass bypass = wanted.value_or(entry.bypass);
  if (!entry.is_open || bypass != entry.bypass) {
    TRY(around_.dataplane.call(protocol::OpenNetwork{entry.record.id, sockets, bypass}));
    entry.is_open = true;
    entry.bypass = bypass;
  }
  if (!wanted && !std::exchange(entry.has_warned, true)) {
    log::warning("redirected frames may meet nftables' egress chains: {}", wanted.error().text());
  }
  return {};
}

Result<protocol::Bypass> PortNetworks::bypass_for(
    const std::shared_ptr<NetworkNamespace>& network) {
  Network& entry = entry_for(*network);
  if (!entry.chains) {
    Result<EgressChains> chains = EgressChains::watch(*network);
    if (!chains && chains.error().code == EPROTONOSUPPORT) return protocol::Bypass();
    entry.chains = TRY(std::move(chains));
    // Once for each change, even if nobody reads it.
    epoll_event interest{.events = EPOLLIN | EPOLLET};
    ::epoll_ctl(rulesets_.get(), EPOLL_CTL_ADD, entry.chains->fd(), &interest);
  }
  if (!TRY(entry.chains->exist(*network))) return protocol::Bypass();

  const auto pass_device = TRY(pass_device_in(*network));
  protocol::Bypass bypass{entry.bypass.socket, pass_device};
  if (bypass.pass_device != entry.bypass.pass_device) {
    bypass.socket = share(TRY(entry.record.pass_device.open_bypass(network)));
  }
  for (const Interface& link : TRY(network->interfaces())) {
    if (link.index == bypass.pass_device) continue;
    bypass.links.push_back({link.index, link.mtu, (link.flags & IFF_UP) != 0});
  }
  return bypass;
}

void PortNetworks::on_interface_changed(const std::shared_ptr<NetworkNamespace>& network) {
  const auto entry = networks_.find(network->id());
  // If this fails, the next periodic update says so.
  if (entry != networks_.end() && entry->second.bypass.socket) (void)update(network);
}

void PortNetworks::wait_for_ruleset_change(std::chrono::milliseconds timeout) const {
  // Bounds the work while a ruleset changes all the time.
  constexpr std::chrono::milliseconds kLeast{20};
  std::this_thread::sleep_for(kLeast);
  std::array<epoll_event, 64> changed{};
  ::epoll_wait(rulesets_.get(), changed.data(), changed.size(),
               static_cast<int>((timeout - kLeast).count()));
}

Result<u32> PortNetworks::pass_device_in(const NetworkNamespace& network) {
  Record& record = entry_for(network).record;
  if (!record.pass_device.tap) {
    Record next = record;
    next.pass_device = TRY(PassDevice::create(network, TRY(return_tag())));
    TRY(around_.vault.keep(next));
    record = std::move(next);
  }
  return record.pass_device.index;
}

Result<> PortNetworks::check_pass_device(const NetworkNamespace& network) {
  Record& record = entry_for(network).record;
  if (!record.pass_device.tap) return {};
  Result<> checked = record.pass_device.check(network);
  if (checked || checked.error().code != ENODEV) return checked;
  log::warning("our device for XDP_PASS has been taken away; making another");
  remove_pass_device(record);
  return {};
}

void PortNetworks::remove_pass_device(Record& record) {
  std::exchange(record.pass_device, {}).remove();
  (void)around_.vault.keep(record);  // The next broker would find that it has gone.
}

Result<u64> PortNetworks::return_tag() {
  if (!return_tag_) {
    const ReturnTag record{.tag = PassDevice::new_return_tag()};
    TRY(around_.vault.keep(record));
    return_tag_ = record.tag;
  }
  return *return_tag_;
}

void PortNetworks::linger(const NetworkNamespace& network) {
  entry_for(network).lingers_until = std::chrono::steady_clock::now() + kLingerTime;
}

void PortNetworks::keep_only(const Needs& needs) {
  for (auto next = networks_.begin(); next != networks_.end();) {
    const auto current = next++;
    if (std::chrono::steady_clock::now() < current->second.lingers_until) continue;
    Record& record = current->second.record;
    const auto need = needs.find(record.id);
    if (need != needs.end()) {
      const bool is_used = need->second.pass_device || current->second.bypass.socket;
      if (record.pass_device.tap && !is_used) remove_pass_device(record);
      continue;
    }
    (void)around_.dataplane.call(protocol::CloseNetwork{record.id});
    record.pass_device.remove();
    around_.vault.forget(Record::kType, record.id);
    for (SharedFd& socket : record.wire_sockets) close_soon(std::move(socket));
    networks_.erase(current);
  }
}

void PortNetworks::close_all() {
  for (auto& [id, entry] : networks_) entry.lingers_until = {};
  keep_only({});
  if (std::exchange(return_tag_, std::nullopt)) around_.vault.forget(ReturnTag::kType, 0);
}

}  // namespace xb::broker
