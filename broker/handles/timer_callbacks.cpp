#include "broker/handles/timer_callbacks.hpp"

#include <algorithm>

#include "runtime/maps/timer.hpp"

namespace xb::broker {
namespace {

bool has_timer_that_calls(const Map& map, u32 program_id) {
  return !runtime::visit_timers(map.view(), [&](const runtime::Timer& timer) {
    return timer.setup.load().program_id != program_id;
  });
}

}  // namespace

void TimerCallbacks::hold(const std::shared_ptr<Program>& program) {
  if (!program->calls_helper(BPF_FUNC_timer_set_callback)) return;
  const std::lock_guard lock(mutex_);
  programs_.push_back(program);
}

bool TimerCallbacks::release_unused(const ListMaps& maps_with_timers) {
  const std::lock_guard lock(mutex_);
  for (std::shared_ptr<Program>& program : programs_) {
    if (program.use_count() > 1) continue;
    const std::vector<std::shared_ptr<Map>> maps = maps_with_timers();
    const auto calls_it = [&](const auto& map) {
      return has_timer_that_calls(*map, program->id());
    };
    if (std::any_of(maps.begin(), maps.end(), calls_it)) continue;
    // It stays if a client has just found it by its id.
    const std::weak_ptr<Program> released = std::exchange(program, nullptr);
    program = released.lock();
  }
  return std::erase(programs_, nullptr) > 0;
}

}  // namespace xb::broker
