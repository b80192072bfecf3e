#include <sched.h>

#include "runtime/helpers/clock.hpp"
#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {

u64 xb_get_smp_processor_id(Execution* execution) { return execution->cpu; }

u64 xb_get_numa_node_id(Execution*) {
  unsigned node = 0;
  getcpu(nullptr, &node);
  return node;
}

// SplitMix64. Like the kernel's generator it is fast, well spread and not for secrets.
u64 xb_get_prandom_u32(Execution* execution) {
  u64 mixed = execution->random_state += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
  return mixed >> 32;
}

u64 xb_ktime_get_ns(Execution*) { return nanoseconds_on(CLOCK_MONOTONIC); }
u64 xb_ktime_get_boot_ns(Execution*) { return nanoseconds_on(CLOCK_BOOTTIME); }
u64 xb_ktime_get_coarse_ns(Execution*) { return nanoseconds_on(CLOCK_MONOTONIC_COARSE); }
u64 xb_ktime_get_tai_ns(Execution*) { return nanoseconds_on(CLOCK_TAI); }

// Enters or leaves a section under RCU or without preemption. The whole program is one already: its
// CPU slot keeps what it reads alive, and keeps other programs off its per-CPU values.
void xb_critical_section(Execution*) {}

}  // namespace xb::runtime
