#include "broker/watch/capture.hpp"

#include <mutex>
#include <set>
#include <thread>

#include "broker/network/networks.hpp"
#include "broker/ports/ports.hpp"
#include "broker/publish/dataplane_link.hpp"

namespace xb::broker {
namespace {

constexpr int kSourceCheckMs = 100;

// A port feeds one capture at a time.
class CaptureClaim {
 public:
  explicit CaptureClaim(const InterfaceRef& interface)
      : key_(interface.network->id(), interface.index) {
    const std::lock_guard lock(mutex_);
    granted_ = claimed_.insert(key_).second;
  }
  CaptureClaim(const CaptureClaim&) = delete;
  CaptureClaim& operator=(const CaptureClaim&) = delete;
  ~CaptureClaim() {
    const std::lock_guard lock(mutex_);
    if (granted_) claimed_.erase(key_);
  }

  [[nodiscard]] bool granted() const { return granted_; }

 private:
  using Key = std::pair<u64, u32>;
  static inline std::mutex mutex_;
  static inline std::set<Key> claimed_;
  Key key_;
  bool granted_ = false;
};

// Where a capture's frames come from.
struct CaptureSource {
  pid_t dataplane = 0;
  std::optional<u32> port;
};

// Returns when the reader or the dataplane has gone. A port goes with its program, and the capture
// moves on to the one that the next attach opens.
void follow_capture(const Broker& broker, const InterfaceRef& interface, const SharedFd& memory,
                    const Channel& reader, CaptureSource source) {
  while (broker.dataplane->pid() == source.dataplane) {
    const Result<Message> heard = reader.receive_message(kSourceCheckMs);
    if (heard || heard.error().code != ETIMEDOUT) return;
    const std::optional<u32> port = broker.ports->port_id(interface);
    if (port && port != source.port && broker.ports->capture(interface, memory)) source.port = port;
  }
}

}  // namespace

Result<SharedFd> start_capture(Broker& broker, const control::Capture& request) {
  if (!request.network || !request.memory) return fail(EBADF);
  const auto network = TRY(broker.networks->of_fd(request.network));
  const auto named = network->interface_named(request.interface);
  if (!named) return fail(ENODEV, "there is no interface {}; see `ip link`", request.interface);
  const InterfaceRef interface { network, named->index };

  auto claim = std::make_unique<CaptureClaim>(interface);
  if (!claim->granted()) {
    return fail(EBUSY, "{} is being captured already; end that capture first", request.interface);
  }
  std::pair<Channel, Channel> lease = TRY(Channel::create_pair());
  TRY(broker.dataplane->wait_until_ready());
  const CaptureSource source{broker.dataplane->pid(), broker.ports->port_id(interface)};
  if (const Result<> started = broker.ports->capture(interface, request.memory); !started) {
    if (started.error().code != ENODEV) return fail(started.error());
    return fail(ENODEV, "{} has no program under this broker; attach one, or use tcpdump",
                request.interface);
  }
  std::thread([&broker, interface, source, memory = request.memory, claim = std::move(claim),
               reader = std::move(lease.first)]() mutable {
    follow_capture(broker, interface, memory, reader, source);
    (void)broker.ports->capture(interface, nullptr);  // The port may have gone.
    claim.reset();                                    // Before the reader can ask again.
  }).detach();
  return share(lease.second.release());
}

}  // namespace xb::broker
