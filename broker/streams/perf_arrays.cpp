#include "broker/streams/perf_arrays.hpp"

namespace xb::broker {

Result<> PerfArrays::restore(const Registry& registry) {
  return vault_.restore<Record>([&](Record record) -> Result<> {
    const std::shared_ptr<Map> map = registry.find<Map>(record.id);
    if (!map) return fail(ESTALE);
    TRY(add(*map, std::move(record.events)));
    return {};
  });
}

Result<> PerfArrays::set(const Map& map, u32 index, const Fd& event) {
  const std::lock_guard lock(mutex_);
  Relay* relay = TRY(find_or_add(map));
  relay->pump();  // What is waiting belongs to the previous event.
  const std::optional<u32> cpu = TRY(relay->sink.set_event(index, event));
  runtime::perf_element(map.view(), index) = cpu ? *cpu + 1 : runtime::kPerfEventOnNoCpu;
  return {};
}

Result<> PerfArrays::clear(const Map& map, u32 index) {
  const std::lock_guard lock(mutex_);
  const auto relay = relays_.find(map.id());
  if (relay == relays_.end()) return fail(ENOENT);
  runtime::perf_element(map.view(), index) = 0;
  relay->second.pump();
  return relay->second.sink.clear_event(index);
}

Result<SharedFd> PerfArrays::events_of(const Map& map) {
  const std::lock_guard lock(mutex_);
  return TRY(find_or_add(map))->sink.events();
}

void PerfArrays::on_last_user_reference(const Object& object) {
  const Map* map = object.as<Map>();
  if (map == nullptr || !map->type().holds_perf_events() ||
      (map->shape().flags & BPF_F_PRESERVE_ELEMS) != 0) {
    return;
  }
  for (u32 index = 0; index < map->shape().max_entries; ++index) {
    if (runtime::perf_element(map->view(), index) != 0) (void)clear(*map, index);
  }
}

void PerfArrays::forget(const Object& object) {
  if (object.kind() != Map::kKind || !object.as<Map>()->type().holds_perf_events()) return;
  const std::lock_guard lock(mutex_);
  auto node = relays_.extract(object.id());
  if (!node) return;
  node.mapped().pump();
  vault_.forget(Record::kType, object.id());
}

bool PerfArrays::pump() {
  const std::lock_guard lock(mutex_);
  bool any = false;
  for (auto& [id, relay] : relays_) any |= relay.pump();
  return any;
}

void PerfArrays::arm() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, relay] : relays_) relay.ring.bell() = runtime::Bell::on_any_record;
}

bool PerfArrays::Relay::pump() {
  const u64 start = ring.consumer();
  const u64 end = ring.for_each_committed(start, [this](const runtime::Ring::Record& record) {
    runtime::PerfRecord head{};
    if (record.discarded || record.payload.size() < sizeof head) return;
    std::memcpy(&head, record.payload.data(), sizeof head);
    const ByteView sample = record.payload.subspan(sizeof head);
    if (sample.size() <= runtime::PerfRecord::kMaxSampleSize)
      sink.write(head.index, head.cpu, sample);
    // The release pairs with the producers' load, after which they write over the record.
    ring.consumer().store(record.end(), std::memory_order_release);
  });
  sink.flush();
  ring.consumer() = end;
  return end != start;
}

Result<PerfArrays::Relay*> PerfArrays::add(const Map& map, SharedFd events) {
  auto sink = TRY(PerfSink::create(std::move(events)));
  Relay relay = {runtime::Ring(map.view()), std::move(sink)};
  relay.ring.bell() = runtime::Bell::on_any_record;
  return &relays_.emplace(map.id(), std::move(relay)).first->second;
}

Result<PerfArrays::Relay*> PerfArrays::find_or_add(const Map& map) {
  if (const auto known = relays_.find(map.id()); known != relays_.end()) return &known->second;
  const SharedFd events = share(TRY(PerfSink::create_events(map.shape().max_entries)));
  Relay* relay = TRY(add(map, events));
  Result<> kept = vault_.keep(Record{map.id(), events});
  if (kept) return relay;
  relays_.erase(map.id());
  return fail(std::move(kept.error()));
}

}  // namespace xb::broker
