#pragma once

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <set>
#include <thread>

#include "base/shared_memory.hpp"
#include "broker/code/code_source.hpp"
#include "broker/peers/bpffs_link.hpp"
#include "broker/ports/forwarding.hpp"
#include "broker/state/vault.hpp"

namespace xb::broker::test {

// Stand-ins for all that outlives a broker. None needs root or another process.

struct Loaded {
  std::set<u32> maps;
  std::map<u32, std::vector<u32>> programs;  // The ids of each one's extensions.
};

// Copying it is like killing the broker at that moment.
struct World {
  Vault::Records records;
  Loaded dataplane;
  std::map<u32, u32> ports;              // The program's id, by ifindex.
  std::map<u64, bpffs::ObjectRef> pins;  // By inode. A pin's name is that number.
  std::vector<bpffs::ObjectRef> released;

  void unpin(u64 inode) {
    const bpffs::ObjectRef object = pins.extract(inode).mapped();
    const auto holds_it = [&](const auto& pin) { return pin.second == object; };
    if (std::none_of(pins.begin(), pins.end(), holds_it)) released.push_back(object);
  }
};

class MemoryStore final : public RecordStore {
 public:
  explicit MemoryStore(Vault::Records& records) : records_(records) {}

  Result<> put(RawRecord record) override {
    before_change();
    if (is_full) return fail(ENOSPC);
    records_[record.key] = record;
    return {};
  }
  Result<> erase(const std::string& key) override {
    before_change();
    records_.erase(key);
    return {};
  }

  Result<Fd> create_memory(u64 size) override { return create_shared_memory("test", size); }

  std::function<void()> before_change = [] {};
  bool is_full = false;

 private:
  Vault::Records& records_;
};

// A thread that answers requests until either end of its channel closes.
template <typename Request>
class Peer {
 public:
  // `serve` answers on the channel, or returns false to hang up as a process that dies does.
  explicit Peer(std::function<bool(const Channel&, const Request&)> serve) {
    std::tie(ours_, theirs_) = Channel::create_pair().value();
    thread_ = std::thread([this, serve = std::move(serve)] {
      while (const auto request = ours_.receive<Request>()) {
        if (!serve(ours_, *request)) break;
      }
      ::shutdown(ours_.fd(), SHUT_RDWR);
    });
  }
  ~Peer() {
    ::shutdown(ours_.fd(), SHUT_RDWR);
    thread_.join();
  }

  Channel take_channel() { return std::move(theirs_); }

 private:
  Channel ours_;
  Channel theirs_;
  std::thread thread_;
};

class FakeDataplane {
 public:
  explicit FakeDataplane(Loaded& loaded) : loaded_(loaded) {}

  // A new channel to it, as after the restart of either side.
  Channel announce() {
    peer_.emplace([this](const Channel& broker, const protocol::DataplaneRequest& request) {
      if (dies_at_next_request.exchange(false)) return false;
      const auto& about_objects = std::get<protocol::ObjectRequest>(request);
      return broker
          .answer(std::visit([this](const auto& each) { return this->apply(each); }, about_objects))
          .has_value();
    });
    return peer_->take_channel();
  }

  std::atomic<u32> refused_program = 0;
  std::atomic<bool> dies_at_next_request = false;

 private:
  Result<> apply(const protocol::LoadMap& load) {
    loaded_.maps.insert(load.id);
    return {};
  }
  Result<> apply(const protocol::LoadProgram& load) {
    if (load.id == refused_program) return fail(ENOMEM, "no room for its code");
    for (const u32 id : load.map_ids) {
      if (!loaded_.maps.contains(id)) return fail(ENOENT, "map {} is not loaded", id);
    }
    loaded_.programs[load.id] = load.extension_ids;
    return {};
  }
  Result<> apply(const protocol::DropMap& drop) {
    loaded_.maps.erase(drop.id);
    return {};
  }
  Result<> apply(const protocol::DropProgram& drop) {
    loaded_.programs.erase(drop.id);
    return {};
  }
  Result<> apply(const protocol::KeepOnly& kept) {
    const auto lacks = [](const std::vector<u32>& ids, u32 id) {
      return std::count(ids.begin(), ids.end(), id) == 0;
    };
    std::erase_if(loaded_.maps, [&](u32 id) { return lacks(kept.map_ids, id); });
    std::erase_if(loaded_.programs,
                  [&](const auto& each) { return lacks(kept.program_ids, each.first); });
    return {};
  }
  static Result<> apply(const auto& /*other*/) { return {}; }

  Loaded& loaded_;
  std::optional<Peer<protocol::DataplaneRequest>> peer_;
};

class FakeBpffs {
 public:
  explicit FakeBpffs(World& world) : world_(world) {}

  Channel connect() { return peer_.take_channel(); }

 private:
  Result<bpffs::Welcome> apply(const bpffs::Hello& /*hello*/) {
    const SharedFd no_files = share(TRY(owned(::eventfd(0, EFD_CLOEXEC), "eventfd")));
    bpffs::Welcome welcome{no_files};
    for (const auto& [inode, object] : world_.pins) welcome.held.push_back(object);
    world_.released.clear();
    return welcome;
  }
  Result<std::vector<bpffs::ObjectRef>> apply(const bpffs::TakeReleased& /*take*/) {
    return std::exchange(world_.released, {});
  }
  Result<> apply(const bpffs::Pin& pin) {
    if (!world_.pins.emplace(std::stoull(pin.name), pin.object).second) return fail(EEXIST);
    std::erase(world_.released, pin.object);
    return {};
  }
  Result<bpffs::ObjectRef> apply(const bpffs::FindPin& find) {
    if (!world_.pins.contains(find.file.inode)) return fail(EACCES);
    return world_.pins[find.file.inode];
  }
  static Result<> apply(const auto& /*other*/) { return fail(ENOSYS); }

  World& world_;
  Peer<bpffs::Request> peer_{[this](const Channel& broker, const bpffs::Request& request) {
    return std::visit([&](const auto& each) { return broker.answer(apply(each)); }, request)
        .has_value();
  }};
};

struct FakeCompiler final : CodeSource {
  Result<NativeCode> code_for(CodeOrder /*order*/) override {
    require_no_lock();
    ++jobs;
    std::exchange(during_next_job, [] {})();
    if (is_out_of_quota) return fail(EDQUOT, "no compile time is left");
    return NativeCode{{1, 2, 3}};
  }

  u32 jobs = 0;
  bool is_out_of_quota = false;
  std::function<void()> during_next_job = [] {};
};

struct FakeNamespace final : NetworkNamespace {
  FakeNamespace() : NetworkNamespace(1, share(Fd(::eventfd(0, EFD_CLOEXEC)))) {}

  [[nodiscard]] Result<Interface> interface(u32 index) const override {
    if (!indexes.contains(index)) return fail(ENODEV);
    return Interface{.index = index, .name = fmt::format("v{}", index), .kind = "veth"};
  }

  std::set<u32> indexes{1, 2, 3};
};

struct FakeNamespaces final : NamespaceSource {
  Result<std::shared_ptr<NetworkNamespace>> of_fd(const SharedFd& /*fd*/) override { return only; }
  void catch_up() override {}

  std::shared_ptr<FakeNamespace> only = std::make_shared<FakeNamespace>();
};

// A port's id is the ifindex that it started with.
class FakePorts final : public Forwarding {
 public:
  FakePorts(std::map<u32, u32>& ports, FakeNamespaces& namespaces)
      : ports_(ports), network_(namespaces.only) {}

  Result<u32> attach(const InterfaceRef& interface, const PortProgram& program,
                     bool /*generic*/) override {
    if (refuses) return fail(ERANGE, "the driver refuses");
    ports_[interface.index] = program.id;
    return interface.index;
  }
  void detach(u32 port) override {
    ports_.erase(port);
    reclaimed_.erase(port);
  }
  Result<InterfaceRef> reclaim(u32 port, const PortProgram& program) override {
    if (!ports_.contains(port)) return fail(ENODEV);
    reclaimed_[port] = program.id;
    if (network_->indexes.contains(port)) return InterfaceRef{network_, port};
    strays.push_back({.port = port, .is_deleted = true});
    return InterfaceRef();
  }
  std::vector<Whereabouts> follow_strays() override { return std::exchange(strays, {}); }
  void close_unclaimed() { ports_ = reclaimed_; }

  bool refuses = false;
  std::vector<Whereabouts> strays;

 private:
  std::map<u32, u32>& ports_;
  std::shared_ptr<FakeNamespace> network_;
  std::map<u32, u32> reclaimed_;
};

}  // namespace xb::broker::test
