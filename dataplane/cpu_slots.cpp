#include "dataplane/cpu_slots.hpp"

#include <linux/futex.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "base/files.hpp"

namespace xb::dataplane {

// A ticket lock whose waiters sleep. Aligned so that no two slots share a pair of cache lines.
struct alignas(128) CpuSlots::Slot {
  std::atomic<u32> next_ticket = 0;
  std::atomic<u32> serving = 0;
  std::atomic<u32> sleepers = 0;
  runtime::Execution execution;

  void wait_while_serving(u32 ticket) {
    ++sleepers;
    while (serving == ticket) ::syscall(SYS_futex, &serving, FUTEX_WAIT_PRIVATE, ticket, nullptr);
    --sleepers;
  }
};

CpuSlots::Held::Held(Slot& slot) : slot_(slot) {
  const u32 ticket = slot.next_ticket++;
  for (u32 serving = slot.serving; serving != ticket; serving = slot.serving) {
    slot.wait_while_serving(serving);
  }
}

CpuSlots::Held::~Held() {
  ++slot_.serving;
  if (slot_.sleepers != 0) ::syscall(SYS_futex, &slot_.serving, FUTEX_WAKE_PRIVATE, INT_MAX);
}

runtime::Execution& CpuSlots::Held::execution() const { return slot_.execution; }

CpuSlots::CpuSlots(const runtime::Objects& objects, runtime::Host& host)
    : count_(possible_cpus()), slots_(std::make_unique<Slot[]>(count_)) {
  for (u32 cpu = 0; cpu < count_; ++cpu) {
    runtime::Execution& execution = slots_[cpu].execution;
    execution.cpu = cpu;
    execution.objects = &objects;
    execution.host = &host;
    TEMP_FAILURE_RETRY(::getrandom(&execution.random_state, sizeof(execution.random_state), 0));
  }
}

CpuSlots::~CpuSlots() = default;

CpuSlots::Held CpuSlots::hold(u32 cpu) { return Held(slots_[cpu % count_]); }

void CpuSlots::synchronize() {
  for (u32 cpu = 0; cpu < count_; ++cpu) {
    Slot& slot = slots_[cpu];
    // A write, so that whoever takes the next ticket sees all that the caller has changed.
    const u32 next_ticket = slot.next_ticket.fetch_add(0);
    for (u32 serving = slot.serving; static_cast<i32>(next_ticket - serving) > 0;
         serving = slot.serving) {
      slot.wait_while_serving(serving);
    }
  }
}

}  // namespace xb::dataplane
