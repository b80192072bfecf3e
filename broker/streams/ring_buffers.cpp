#include "broker/streams/ring_buffers.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace xb::broker {

using runtime::Bell;
using runtime::Ring;

Result<> RingBuffers::open(const std::shared_ptr<Map>& map) {
  const std::lock_guard lock(mutex_);
  if (rings_.contains(map->id())) return {};

  const bpffs::ObjectRef object = reference_to(*map);
  Open added = {map, Ring(map->view())};

  if (!TRY(bpffs_.call<bool>(bpffs::BackWithMemory{object, map->memory()}))) {
    const Fd file = TRY(bpffs_.open_view(object, kSharedView, O_RDWR | bpffs::kOpenUncounted));
    added.copy = TRY(Mapping::shared(file.get(), runtime::ring_mappable_size(added.ring.size())));
    // An earlier broker may have begun the copy.
    const Ring copy = added.readers_ring();
    if (copy.producer() == 0) copy.producer() = copy.consumer() = added.ring.consumer().load();
    added.ring.bell() = Bell::on_any_record;
    update_copy(map->id(), added);
  }
  rings_.emplace(map->id(), std::move(added));
  return {};
}

void RingBuffers::close(u32 map_id) {
  const std::lock_guard lock(mutex_);
  const auto node = rings_.extract(map_id);
  if (!node) return;
  const Open& open = node.mapped();
  if (open.is_copied()) {
    open.ring.consumer() = open.readers_ring().consumer().load();
    open.readers_ring().producer() = 0;  // Should these pages outlast the file, they are no copy.
  }
  open.ring.bell() = Bell::off;
}

bool RingBuffers::poll(u32 map_id) {
  const std::lock_guard lock(mutex_);
  const auto found = rings_.find(map_id);
  if (found == rings_.end()) return false;
  const Open& open = found->second;
  if (open.is_copied()) {
    update_copy(map_id, open);
  } else if (open.ring.bell().exchange(Bell::on_wake_up) == Bell::rung) {
    wake_readers(map_id);
  }
  return open.has_unread();
}

bool RingBuffers::pump() {
  const std::lock_guard lock(mutex_);
  bool copied = false;
  for (const auto& [id, open] : rings_) {
    if (open.is_copied()) {
      copied |= update_copy(id, open);
    } else if (open.ring.bell() == Bell::rung) {
      open.ring.bell() = Bell::off;  // Whoever is woken polls again, which sets it.
      wake_readers(id);
    }
  }
  return copied;
}

void RingBuffers::arm() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, open] : rings_) {
    if (open.is_copied()) open.ring.bell() = Bell::on_any_record;
  }
}

bool RingBuffers::awaits_readers() const {
  const std::lock_guard lock(mutex_);
  return std::any_of(rings_.begin(), rings_.end(), [](const auto& entry) {
    const Open& open = entry.second;
    return open.is_copied() && open.ring.consumer() != open.ring.producer();
  });
}

void RingBuffers::wake_all() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, open] : rings_) wake_readers(id);
}

bool RingBuffers::update_copy(u32 map_id, const Open& open) const {
  const Ring copy = open.readers_ring();
  open.ring.consumer() = copy.consumer().load();
  const u64 start = copy.producer();
  const u64 end = open.ring.for_each_committed(start, [&](const Ring::Record& record) {
    const Ring::Record copied = {record.position,
                                 copy.payload(record.position, record.payload.size())};
    std::copy(record.payload.begin(), record.payload.end(), copied.payload.begin());
    copy.mirror(copied);
    copy.header(record.position) = open.ring.header(record.position).load();
  });
  if (end == start) return false;
  copy.producer() = end;
  wake_readers(map_id);
  return true;
}

void RingBuffers::wake_readers(u32 map_id) const {
  const bpffs::WakePollers request = {reference_to(Map::kKind, map_id)};
  if (const Result<Done> woken = bpffs_.call(request); !woken) {
    log::error("cannot wake the readers of map {}: {}", map_id, woken.error().text());
  }
}

}  // namespace xb::broker
