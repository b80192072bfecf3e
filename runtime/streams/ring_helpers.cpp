#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "runtime/streams/helpers.hpp"
#include "runtime/streams/ring.hpp"

namespace xb::runtime {
namespace {

struct Reservation {
  Ring ring;
  Ring::Record record;
};

// Submitting names only the payload. The kernel finds the rest in the record's header, but a
// client can write to ours. The verifier sees to it that a program leaves none of these behind.
thread_local std::vector<Reservation> reservations;

i64 finish_reservation(const Execution& execution, const void* payload, u64 flags, bool discard) {
  const auto found = std::find_if(reservations.begin(), reservations.end(), [&](const auto& held) {
    return held.record.payload.data() == payload;
  });
  if (found == reservations.end()) return 0;
  found->record.discarded = discard;
  commit(found->ring, found->record, flags, execution.host->doorbell);
  reservations.erase(found);
  return 0;
}

}  // namespace

i64 xb_ringbuf_output(Execution* execution, MapArgument map, const void* data, u64 size,
                      u64 flags) {
  if ((flags & ~u64{BPF_RB_NO_WAKEUP | BPF_RB_FORCE_WAKEUP}) != 0) return -EINVAL;
  const Ring ring(*map);
  const std::optional<Ring::Record> record = reserve(ring, size);
  if (!record) return -EAGAIN;
  if (size > 0) std::memmove(record->payload.data(), data, size);
  commit(ring, *record, flags, execution->host->doorbell);
  return 0;
}

void* xb_ringbuf_reserve(Execution* /*execution*/, MapArgument map, u64 size, u64 flags) {
  if (flags != 0) return nullptr;
  const Ring ring(*map);
  const std::optional<Ring::Record> record = reserve(ring, size);
  if (!record) return nullptr;
  reservations.push_back({ring, *record});
  return record->payload.data();
}

i64 xb_ringbuf_submit(Execution* execution, void* payload, u64 flags) {
  return finish_reservation(*execution, payload, flags, false);
}

i64 xb_ringbuf_discard(Execution* execution, void* payload, u64 flags) {
  return finish_reservation(*execution, payload, flags, true);
}

u64 xb_ringbuf_query(Execution* /*execution*/, MapArgument map, u64 what) {
  const Ring ring(*map);
  const u64 consumer = ring.consumer();
  switch (what) {
    case BPF_RB_AVAIL_DATA:
      return ring.producer() - consumer;
    case BPF_RB_RING_SIZE:
      return ring.size();
    case BPF_RB_CONS_POS:
      return consumer;
    case BPF_RB_PROD_POS:
      return ring.producer();
    default:
      return 0;
  }
}

i64 xb_ringbuf_reserve_dynptr(Execution* execution, MapArgument map, u64 size, u64 flags,
                              Dynptr* dynptr) {
  const auto length = static_cast<u32>(size);
  *dynptr = {};
  if (flags != 0) return -EINVAL;
  if (length > Dynptr::kMaxSize) return -E2BIG;
  void* payload = xb_ringbuf_reserve(execution, map, length, 0);
  if (payload == nullptr) return -EINVAL;
  *dynptr = Dynptr::of_memory(payload, length);
  return 0;
}

i64 xb_ringbuf_submit_dynptr(Execution* execution, Dynptr* dynptr, u64 flags) {
  return finish_reservation(*execution, std::exchange(*dynptr, {}).target, flags, false);
}

i64 xb_ringbuf_discard_dynptr(Execution* execution, Dynptr* dynptr, u64 flags) {
  return finish_reservation(*execution, std::exchange(*dynptr, {}).target, flags, true);
}

}  // namespace xb::runtime
