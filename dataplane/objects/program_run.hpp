#pragma once

#include <chrono>

#include "dataplane/objects/object_store.hpp"
#include "runtime/run_stats.hpp"

namespace xb::dataplane {

// A program that is about to run. The caller holds the CPU slot throughout.
class ProgramRun {
 public:
  ProgramRun(const ObjectStore& store, runtime::Execution& execution, u32 program_id)
      : execution_(execution),
        entry_(execution.objects->find_program(program_id)),
        shortcuts_(store.find_shortcuts(program_id)),
        program_id_(program_id),
        stats_(execution.host->run_stats) {
    if (stats_ != nullptr && !stats_->enabled) stats_ = nullptr;
  }

  [[nodiscard]] bool is_loaded() const { return entry_ != nullptr; }
  [[nodiscard]] bool has_scout() const { return shortcuts_.scout != nullptr; }
  [[nodiscard]] runtime::Execution& execution() const { return execution_; }

  void on_burst(runtime::Burst& burst) const {
    execution_.surroundings = {.stack_top = __builtin_frame_address(0), .burst = &burst};
    counted([&] {
      shortcuts_.burst(&execution_, &burst, entry_);
      return burst.count;
    });
    execution_.hints = &runtime::kNoHints;
  }

  // As a runtime::RepeatFunction, whether or not the program has one.
  template <typename Frame>
  u32 on_several(Frame* first_context, u64 stride, std::span<u32> verdicts) const {
    execution_.surroundings = {.stack_top = __builtin_frame_address(0)};
    if constexpr (std::is_same_v<Frame, runtime::XdpFrame>) {
      execution_.surroundings.xdp = first_context;
    } else {
      execution_.surroundings.skb = first_context;
    }
    return counted([&] { return call(first_context, stride, verdicts); });
  }

  u32 on_one(runtime::XdpFrame* context) const {
    u32 verdict = 0;
    on_several(context, 0, {&verdict, 1});
    return verdict;
  }

  // As a runtime::ScoutFunction.
  template <typename Meanwhile>
  bool scout(runtime::Burst& burst, u32 round, Meanwhile meanwhile) const {
    return shortcuts_.scout(&execution_, &burst, round, invoke<Meanwhile>, &meanwhile);
  }

  template <typename Meanwhile>
  bool scout_quickly(runtime::Burst& burst, Meanwhile meanwhile) const {
    if (shortcuts_.quick_scout == nullptr) return scout(burst, 0, meanwhile);
    return shortcuts_.quick_scout(&execution_, &burst, 0, invoke<Meanwhile>, &meanwhile);
  }

 private:
  template <typename Callable>
  static void invoke(void* callable) {
    (*static_cast<Callable*>(callable))();
  }

  // `run` returns how often it has run the program.
  template <typename Run>
  XB_INLINE u32 counted(Run run) const {
    if (stats_ == nullptr) return run();
    const auto start = std::chrono::steady_clock::now();
    const u32 done = run();
    const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start;
    stats_->count(program_id_, done, spent.count());
    return done;
  }

  XB_INLINE u32 call(void* first_context, u64 stride, std::span<u32> verdicts) const {
    if (shortcuts_.repeat != nullptr) {
      return shortcuts_.repeat(&execution_, first_context, stride, verdicts.size(),
                               verdicts.data());
    }
    u32 done = 0;
    while (done < verdicts.size()) {
      execution_.tail_calls = 0;
      execution_.redirect.kind = runtime::Redirect::Kind::none;
      const u64 context = reinterpret_cast<std::uintptr_t>(first_context) + done * stride;
      verdicts[done] = entry_(&execution_, context, 0, 0, 0, 0);
      if (verdicts[done++] == XDP_REDIRECT) break;
    }
    return done;
  }

  runtime::Execution& execution_;
  runtime::Function entry_;
  Shortcuts shortcuts_;
  u32 program_id_;
  runtime::RunStats* stats_;
};

}  // namespace xb::dataplane
