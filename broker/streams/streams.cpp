#include "broker/streams/streams.hpp"

#include <poll.h>

#include "base/log.hpp"

namespace xb::broker {
namespace {

// While records keep coming we look for them this often, and spare the workers the doorbell.
constexpr int kBusyPeriodMs = 1;
constexpr int kAwaitReadersPeriodMs = 10;

}  // namespace

void Streams::resync() {
  const protocol::LoadStreams request = {doorbell_, trace_.description()};
  if (const Result<Done> loaded = dataplane_.call(request); !loaded) {
    log::warning("cannot give the dataplane its streams: {}", loaded.error().text());
    return;
  }
  const auto dataplane = static_cast<u32>(dataplane_.pid());
  trace_.ring().discard_abandoned(dataplane);
  for (const std::shared_ptr<Map>& map : registry_.all<Map>()) {
    if (map->type().is_ring_buffer() || map->type().holds_perf_events()) {
      runtime::Ring(map->view()).discard_abandoned(dataplane);
    }
  }
  // A doorbell may have been rung for a broker that is gone, or by a dataplane that died first.
  rings_.wake_all();
  ::eventfd_write(doorbell_->get(), 1);
}

void Streams::pump_forever() {
  pollfd doorbell = {doorbell_->get(), POLLIN};
  for (;;) {
    eventfd_t ignored = 0;
    ::eventfd_read(doorbell.fd, &ignored);
    bool busy = pump();
    if (!busy) {
      rings_.arm();
      perf_.arm();
      trace_.arm();
      busy = pump();
    }
    const int idle_period_ms = rings_.awaits_readers() ? kAwaitReadersPeriodMs : -1;
    ::poll(&doorbell, 1, busy ? kBusyPeriodMs : idle_period_ms);
  }
}

bool Streams::pump() {
  const bool copied = rings_.pump();
  const bool sampled = perf_.pump();
  return trace_.pump() || copied || sampled;
}

}  // namespace xb::broker
