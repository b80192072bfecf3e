#pragma once

#include <chrono>

#include "dataplane/frames/packet.hpp"
#include "runtime/run_stats.hpp"

namespace xb::dataplane {

// A program that is about to run on some frames. The caller holds the CPU slot throughout.
class ProgramRun {
 public:
  ProgramRun(runtime::Execution& execution, u32 program_id)
      : execution_(execution),
        entry_(execution.objects->find_program(program_id)),
        program_id_(program_id),
        stats_(execution.host->run_stats) {
    if (stats_ != nullptr && !stats_->enabled) stats_ = nullptr;
  }

  [[nodiscard]] bool is_loaded() const { return entry_ != nullptr; }

  // An unknown verdict counts as XDP_ABORTED, as in the kernel.
  XB_INLINE xdp_action operator()(Packet& packet) const {
    execution_.tail_calls = 0;
    execution_.redirect.kind = runtime::Redirect::Kind::none;
    const u32 verdict = stats_ == nullptr ? call(packet) : call_timed(packet);
    return verdict <= XDP_REDIRECT ? static_cast<xdp_action>(verdict) : XDP_ABORTED;
  }

 private:
  XB_INLINE u32 call(Packet& packet) const {
    return entry_(&execution_, reinterpret_cast<std::uintptr_t>(&packet.frame), 0, 0, 0, 0);
  }

  u32 call_timed(Packet& packet) const {
    const auto start = std::chrono::steady_clock::now();
    const u32 verdict = call(packet);
    const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start;
    stats_->count(program_id_, 1, spent.count());
    return verdict;
  }

  runtime::Execution& execution_;
  runtime::Function entry_;
  u32 program_id_;
  runtime::RunStats* stats_;
};

}  // namespace xb::dataplane
