#include "dataplane/ports/lasting_counters.hpp"

#include <span>

namespace xb::dataplane {

protocol::QueueCounters LastingCounters::Queue::total() const {
  protocol::QueueCounters sum = by_worker;
  sum += by_device;
  sum += by_earlier_devices;
  return sum;
}

void LastingCounters::Queue::note_nic_losses(u64 total, bool is_first) {
  const u64 before = std::exchange(nic_losses, total);
  // Some drivers count from 0 again after a reset.
  const u64 more = total >= before ? total - before : total;
  if (!is_first) by_earlier_devices.miss(protocol::DropCause::no_buffer, more);
}

Result<LastingCounters> LastingCounters::map(const SharedFd& file, u32 queues) {
  const off_t size = TRY(checked(::lseek(file->get(), 0, SEEK_END), "examine a port's counters"));
  LastingCounters counters;
  counters.memory_ = TRY(Mapping::shared(file->get(), size));
  if (counters.capacity() < queues) return fail(ENOSPC, "no counters for {} queues", queues);
  for (Queue& queue : std::span(&counters.from_stack(), 1 + counters.capacity())) {
    if (queue.version != Queue::kVersion) queue = {};
  }
  return counters;
}

void LastingCounters::merge_queues_from(u32 first, protocol::QueueCounters& sum) const {
  for (u32 queue = first; queue < capacity(); ++queue) sum += std::exchange(of(queue), {}).total();
}

}  // namespace xb::dataplane
