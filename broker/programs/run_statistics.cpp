#include "broker/programs/run_statistics.hpp"

#include <chrono>
#include <thread>

#include "base/files.hpp"
#include "runtime/run_stats.hpp"

namespace xb::broker {
namespace {

constexpr auto kSysctlPollPeriod = std::chrono::seconds(1);

bool host_wants_statistics() {
  const auto setting = read_file("/proc/sys/kernel/bpf_stats_enabled");
  return setting && setting->starts_with('1');
}

}  // namespace

Result<> RunStatistics::restore(Vault& vault) {
  memory_ = TRY(vault.lasting_memory({"run-statistics", 1}, sizeof(runtime::RunStats)));
  counters_ = TRY(Mapping::shared(memory_->get(), sizeof(runtime::RunStats)));
  return {};
}

void RunStatistics::follow_sysctl_forever() {
  for (;; std::this_thread::sleep_for(kSysctlPollPeriod)) count_handles(0);
}

void RunStatistics::count_handles(int change) {
  const std::lock_guard lock(mutex_);
  handles_ += change;
  const bool enabled = handles_ > 0 || host_wants_statistics();
  // Workers read this line for every burst, so write it only to change it.
  auto& flag = counters_.as<runtime::RunStats>()->enabled;
  if (flag != enabled) flag = enabled;
}

RunStatistics::Totals RunStatistics::totals(u32 program_id) const {
  const auto& counters =
      counters_.as<runtime::RunStats>()->programs[program_id % runtime::kMaxObjects];
  return {counters.runs, counters.nanoseconds};
}

void RunStatistics::reset(u32 program_id) {
  auto& counters = counters_.as<runtime::RunStats>()->programs[program_id % runtime::kMaxObjects];
  counters.runs = 0;
  counters.nanoseconds = 0;
}

}  // namespace xb::broker
