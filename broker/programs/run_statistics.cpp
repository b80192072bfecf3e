#include "broker/programs/run_statistics.hpp"

#include <linux/capability.h>

#include <chrono>
#include <thread>

#include "base/files.hpp"
#include "broker/objects/lasting_memory.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/commands.hpp"
#include "broker/publish/dataplane_link.hpp"
#include "runtime/run_stats.hpp"

namespace xb::broker {
namespace {

constexpr auto kSysctlPollPeriod = std::chrono::seconds(1);

bool host_wants_statistics() {
  const auto setting = read_file("/proc/sys/kernel/bpf_stats_enabled");
  return setting && setting->starts_with('1');
}

}  // namespace

class RunStatistics::Handle : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::stats;

  Handle(Broker& broker, ObjectId id) : Object(broker, std::move(id)) {
    broker_.statistics->count_handles(1);
  }
  ~Handle() override { broker_.statistics->count_handles(-1); }

  Result<> keep() { return broker_.vault->keep(record_key(), id()); }
  [[nodiscard]] std::string fdinfo() const override { return {}; }
};

Result<std::vector<std::shared_ptr<Object>>> RunStatistics::start() {
  memory_ = TRY(lasting_memory(*broker_.vault, "run-statistics", sizeof(runtime::RunStats)));
  counters_ = TRY(Mapping::shared(memory_->get(), sizeof(runtime::RunStats)));
  std::vector<std::shared_ptr<Object>> handles;
  for (const u32 id : TRY(broker_.vault->take_inherited<u32>(record_prefix(Handle::kKind)))) {
    handles.push_back(broker_.registry->adopt(
        std::make_unique<Handle>(broker_, broker_.registry->inherited_id(Handle::kKind, id))));
  }
  std::thread([this] {
    for (;; std::this_thread::sleep_for(kSysctlPollPeriod)) count_handles(0);
  }).detach();
  return handles;
}

void RunStatistics::resync() {
  broker_.dataplane->call(protocol::ObjectRequest(protocol::LoadRunStats{memory_}));
}

Result<std::shared_ptr<Object>> RunStatistics::enable() {
  auto handle = std::make_unique<Handle>(broker_, TRY(broker_.registry->new_id(Handle::kKind)));
  TRY(handle->keep());
  return broker_.registry->adopt(std::move(handle));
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

Result<Reply> enable_statistics(Request& request) {
  TRY(request.require(CAP_SYS_ADMIN));
  if (request.attr.classic.enable_stats.type != BPF_STATS_RUN_TIME) return fail(EINVAL);
  return request.hand_out_new(TRY(request.broker.statistics->enable()), Access::read);
}

}  // namespace xb::broker
