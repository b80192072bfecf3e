#include "broker/streams/streams.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <thread>

#include "base/log.hpp"
#include "broker/maps/map.hpp"
#include "broker/objects/registry.hpp"
#include "broker/publish/dataplane_link.hpp"
#include "broker/streams/perf_arrays.hpp"
#include "broker/streams/ring_buffers.hpp"
#include "broker/streams/trace_buffer.hpp"

namespace xb::broker {
namespace {

// While records keep coming we look for them this often, and spare the workers the doorbell.
constexpr int kBusyPeriodMs = 1;
constexpr int kAwaitReadersPeriodMs = 10;

}  // namespace

struct Streams::State {
  explicit State(Broker& broker) : rings(broker), perf(broker) {}

  bool pump() {
    const bool copied = rings.pump();
    const bool sampled = perf.pump();
    return trace.pump() || copied || sampled;
  }

  void arm() {
    rings.arm();
    perf.arm();
    trace.arm();
  }

  SharedFd doorbell;
  RingBuffers rings;
  PerfArrays perf;
  TraceBuffer trace;
};

Streams::Streams(Broker& broker) : broker_(broker), state_(std::make_unique<State>(broker)) {}

Streams::~Streams() = default;

Result<> Streams::restore() {
  state_->doorbell = share(TRY(owned(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")));
  TRY(state_->trace.restore(*broker_.vault));
  TRY(state_->perf.restore());
  std::thread([this] { serve_forever(); }).detach();
  return {};
}

void Streams::resync() {
  const protocol::LoadStreams request = {state_->doorbell, state_->trace.description()};
  if (const Result<Done> loaded = broker_.dataplane->call(protocol::ObjectRequest(request));
      !loaded) {
    log::warning("cannot give the dataplane its streams: {}", loaded.error().text());
    return;
  }
  const auto dataplane = static_cast<u32>(broker_.dataplane->pid());
  state_->trace.ring().discard_abandoned(dataplane);
  for (const std::shared_ptr<Map>& map : broker_.registry->all<Map>()) {
    const u32 type = map->shape().type;
    if (type == BPF_MAP_TYPE_RINGBUF || type == BPF_MAP_TYPE_PERF_EVENT_ARRAY) {
      runtime::Ring(map->view()).discard_abandoned(dataplane);
    }
  }
  // A doorbell may have been rung for a broker that is gone, or by a dataplane that died first.
  state_->rings.wake_all();
  ::eventfd_write(state_->doorbell->get(), 1);
}

void Streams::serve_forever() {
  pollfd doorbell = {state_->doorbell->get(), POLLIN};
  for (;;) {
    eventfd_t ignored = 0;
    ::eventfd_read(doorbell.fd, &ignored);
    bool busy = state_->pump();
    if (!busy) {
      state_->arm();
      busy = state_->pump();
    }
    const int idle_period_ms = state_->rings.awaits_readers() ? kAwaitReadersPeriodMs : -1;
    ::poll(&doorbell, 1, busy ? kBusyPeriodMs : idle_period_ms);
  }
}

void Streams::flush() { state_->pump(); }

Result<> Streams::open_ring(const std::shared_ptr<Map>& map) { return state_->rings.open(map); }

void Streams::close_ring(u32 map_id) { state_->rings.close(map_id); }

bool Streams::poll_ring(u32 map_id) { return state_->rings.poll(map_id); }

Result<> Streams::set_perf_event(Map& map, u32 index, const Client& client, int event_fd) {
  return state_->perf.set(map, index, TRY(client.copy_fd(event_fd)));
}

Result<> Streams::clear_perf_event(Map& map, u32 index) { return state_->perf.clear(map, index); }

void Streams::clear_perf_events(const Map& map) { state_->perf.clear_all(map); }

Result<Fd> Streams::open_trace() { return state_->trace.add_reader(); }

}  // namespace xb::broker
