#include "broker/ports/client_sockets.hpp"

#include <linux/if_xdp.h>
#include <sys/socket.h>

#include <thread>

#include "broker/common/file_watch.hpp"
#include "broker/peers/bpffs_link.hpp"
#include "broker/ports/sockets.hpp"
#include "runtime/maps/array.hpp"

namespace xb::broker {
namespace {

constexpr std::chrono::milliseconds kSweepPeriod{20};
constexpr size_t kMostNetworks = 128;
constexpr long kMostSocketsInNetwork = 1024;

// Programs read the two halves at once.
void set_element(const Map& map, u32 index, const runtime::SocketValue& value) {
  __atomic_store_n(reinterpret_cast<u64*>(runtime::array::value_at(map.view(), index)),
                   std::bit_cast<u64>(value), __ATOMIC_SEQ_CST);
}

}  // namespace

Result<bool> is_xdp_socket(const Fd& file) {
  int family = 0;
  socklen_t size = sizeof(family);
  if (::getsockopt(file.get(), SOL_SOCKET, SO_DOMAIN, &family, &size) != 0) return fail(errno);
  return family == AF_XDP;
}

Result<> ClientSockets::restore() {
  TRY(around_.vault.restore<StandIns>([&](const StandIns& record) -> Result<> {
    if (!record.clients_network || !record.sender || !record.watch) return fail(ESTALE);
    networks_[record.id] = {TRY(around_.namespaces.of_fd(record.clients_network)), record};
    return {};
  }));
  TRY(around_.vault.restore<Record>([&](const Record& record) -> Result<> {
    if (!networks_.contains(record.network)) return fail(ESTALE);
    sockets_[record.id] = record;
    return {};
  }));
  refresh_maps();
  for (const auto& [number, socket] : sockets_) {
    if (socket.ifindex != 0) follow({networks_.at(socket.network).clients, socket.ifindex});
  }
  return {};
}

void ClientSockets::resync() {
  const std::lock_guard lock(mutex_);
  tell_dataplane();
}

// One that is down gets them by resync().
void ClientSockets::tell_dataplane() const {
  protocol::SetClientSockets request;
  for (const auto& [id, network] : networks_) request.senders.push_back(network.stand_ins.sender);
  for (const auto& [number, socket] : sockets_) {
    const u32 sender = std::distance(networks_.begin(), networks_.find(socket.network));
    request.sockets.push_back({number, socket.network, socket.ifindex, socket.queue, sender,
                               StandIns::entrance_of(socket.stand_in)});
  }
  (void)around_.dataplane.call(request);
}

void ClientSockets::refresh_maps() const {
  for (const auto& map : registry_.all<Map>()) {
    for (u32 index = 0; map->type().holds_sockets() && index < map->shape().max_entries; ++index) {
      const u32 number = runtime::array::id_at(map->view(), index);
      if (number == 0) continue;
      const auto socket = sockets_.find(number);
      set_element(*map, index,
                  socket == sockets_.end() ? runtime::SocketValue{}
                                           : runtime::SocketValue{number, socket->second.queue});
    }
  }
}

void ClientSockets::sweep() {
  bool any_closed = false;
  for (auto next = networks_.begin(); next != networks_.end();) {
    const auto network = next++;
    const Result<std::set<u64>> open = tags_of_open_files(*network->second.stand_ins.watch);
    if (!open) continue;  // Out of fds.
    any_closed |= std::erase_if(sockets_, [&](const auto& entry) {
                    const Record& socket = entry.second;
                    if (socket.network != network->first || open->contains(socket.id)) return false;
                    around_.vault.forget(Record::kType, socket.id);
                    return true;
                  }) != 0;
    if (!open->empty()) continue;
    around_.vault.forget(StandIns::kType, network->first);
    close_soon(std::move(network->second.stand_ins.sender));
    networks_.erase(network);
    any_closed = true;
  }
  if (!any_closed) return;
  refresh_maps();
  tell_dataplane();
}

void ClientSockets::sweep_forever() {
  for (;; std::this_thread::sleep_for(kSweepPeriod)) {
    std::unique_lock lock(mutex_);
    has_networks_.wait(lock, [&] { return !networks_.empty(); });
    sweep();
  }
}

Result<const ClientSockets::Network*> ClientSockets::provide_network(
    const std::shared_ptr<NetworkNamespace>& network) {
  if (!networks_.contains(network->id())) {
    if (networks_.size() == kMostNetworks)
      return fail(ENOMEM, "{} namespaces have AF_XDP sockets already", kMostNetworks);
    const StandIns stand_ins = TRY(StandIns::create(*network));
    TRY(around_.vault.keep(stand_ins));
    networks_[network->id()] = {network, stand_ins};
    has_networks_.notify_one();
  }
  return &networks_.at(network->id());
}

Result<Fd> ClientSockets::create(const std::shared_ptr<NetworkNamespace>& network, int type,
                                 int protocol) {
  const std::lock_guard lock(mutex_);
  const auto is_here = [&](const auto& entry) { return entry.second.network == network->id(); };
  if (sockets_.size() == protocol::kMostClientSockets ||
      std::count_if(sockets_.begin(), sockets_.end(), is_here) == kMostSocketsInNetwork) {
    return fail(ENOMEM, "clients can have {} AF_XDP sockets, and {} in one namespace",
                protocol::kMostClientSockets, kMostSocketsInNetwork);
  }
  const StandIns& stand_ins = TRY(provide_network(network))->stand_ins;
  Fd socket = TRY(stand_ins.create_socket(type, protocol));
  const u64 inode = TRY(locate(socket.get())).inode;
  Record record{.id = 1, .inode = inode, .network = stand_ins.id};
  while (sockets_.contains(record.id)) ++record.id;
  TRY(watch_file(*stand_ins.watch, socket, record.id));
  TRY(around_.vault.keep(record));
  sockets_[record.id] = record;
  return socket;
}

std::optional<ClientSockets::Record> ClientSockets::find(const Fd& socket) const {
  const Result<bpffs::Location> file = locate(socket.get());
  for (const auto& [number, record] : sockets_) {
    if (file && record.inode == file->inode) return record;
  }
  return std::nullopt;
}

bool ClientSockets::has(const Fd& socket) const {
  const std::lock_guard lock(mutex_);
  return find(socket).has_value();
}

Result<> ClientSockets::bind(const Fd& socket, sockaddr_xdp address) {
  const std::lock_guard lock(mutex_);
  std::optional<Record> record = find(socket);
  if (!record) return fail(EBADF);
  if (record->ifindex != 0) return fail(EBUSY);
  const Network& network = networks_.at(record->network);
  const Result<Interface> interface = network.clients->interface(address.sxdp_ifindex);
  if (!interface) return fail(ENODEV);
  const QueueCounts queues = TRY(count_queues(*network.clients, *interface));
  if (address.sxdp_queue_id >= std::max(queues.rx, queues.tx)) return fail(EINVAL);

  record->ifindex = interface->index;
  record->queue = std::exchange(address.sxdp_queue_id, 0);
  record->stand_in =
      TRY(network.stand_ins.provide({network.clients, interface->index}, record->queue));
  address.sxdp_ifindex = record->stand_in;
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    if (errno != EOPNOTSUPP || (address.sxdp_flags & XDP_ZEROCOPY) == 0) return fail(errno);
    return fail(EOPNOTSUPP, "a client's AF_XDP socket gets copies; bind it without XDP_ZEROCOPY");
  }
  sockets_[record->id] = *record;
  refresh_maps();
  tell_dataplane();
  return around_.vault.keep(*record);
}

Result<> ClientSockets::put(const Map& map, u32 index, const Fd& socket, u64 flags) {
  const std::lock_guard lock(mutex_);
  const std::optional<Record> record = find(socket);
  if (!record) {
    return fail(EOPNOTSUPP, "XSKMAP '{}' takes only sockets that were made under the broker",
                map.name());
  }
  sweep();
  const u32 present = runtime::array::id_at(map.view(), index);
  if (present != 0 && present != record->id && flags == BPF_NOEXIST) return fail(EEXIST);
  if (present == 0 && flags == BPF_EXIST) return fail(ENOENT);
  TRY(networks_.at(record->network).stand_ins.admit(record->id, socket));
  set_element(map, index, {record->id, record->queue});
  return {};
}

void ClientSockets::erase(const Map& map, u32 index) {
  const std::lock_guard lock(mutex_);
  set_element(map, index, {});
}

void ClientSockets::follow(const InterfaceRef& interface) {
  const std::lock_guard lock(mutex_);
  const auto network = networks_.find(interface.network->id());
  if (network == networks_.end()) return;
  if (const Result<> followed = network->second.stand_ins.follow(interface); !followed)
    log::warning("an AF_XDP socket has not followed its interface: {}", followed.error().text());
}

}  // namespace xb::broker
