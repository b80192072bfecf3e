#include "broker/watch/capture.hpp"

#include "base/process/threads.hpp"

namespace xb::broker {

// Returns when the reader or the dataplane has gone. A port goes with its program, and the capture
// moves on to the one that the next attach opens.
void Captures::follow(const InterfaceRef& interface, const SharedFd& memory, const Channel& reader,
                      Source source) {
  constexpr int kSourceCheckMs = 100;
  while (dataplane_.pid() == source.dataplane) {
    const Result<Message> heard = reader.receive_message(kSourceCheckMs);
    if (heard || heard.error().code != ETIMEDOUT) return;
    const std::optional<u32> port = ports_.port_id(interface);
    if (port && port != source.port && ports_.capture(interface, memory)) source.port = port;
  }
}

Result<SharedFd> Captures::start(const control::Capture& request) {
  if (!request.network || !request.memory) return fail(EBADF);
  const auto network = TRY(networks_.of_fd(request.network));
  const auto named = network->interface_named(request.interface);
  if (!named) return fail(ENODEV, "there is no interface {}; see `ip link`", request.interface);
  const InterfaceRef interface { network, named->index };

  auto claim = interfaces_.try_take(interface.key());
  if (!claim) {
    return fail(EBUSY, "{} is being captured already; end that capture first", request.interface);
  }
  std::pair<Channel, Channel> lease = TRY(Channel::create_pair());
  TRY(dataplane_.wait_until_ready());
  const Source source{dataplane_.pid(), ports_.port_id(interface)};
  if (const Result<> started = ports_.capture(interface, request.memory); !started) {
    if (started.error().code != ENODEV) return fail(started.error());
    return fail(ENODEV, "{} has no program under this broker; attach one, or use tcpdump",
                request.interface);
  }
  const Result<> following =
      start_thread([this, interface, source, memory = request.memory, claim = std::move(claim),
                    reader = std::move(lease.first)]() mutable {
        follow(interface, memory, reader, source);
        (void)ports_.capture(interface, nullptr);  // The port may have gone.
        claim.reset();                             // Before the reader can ask again.
      });
  if (!following) {
    (void)ports_.capture(interface, nullptr);
    return fail(following.error());
  }
  return share(lease.second.release());
}

}  // namespace xb::broker
