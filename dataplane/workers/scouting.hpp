#pragma once

#include <array>
#include <chrono>

#include "base/types.hpp"

namespace xb::dataplane {

// Decides whether a queue's bursts are scouted. A scout saves much when the flows' entries are out
// of the cache and only costs when they are in it, so now and then both ways are timed.
class Scouting {
 public:
  // With fewer frames there is too little to overlap.
  static constexpr u32 kSmallestBurst = 8;

  [[nodiscard]] bool is_trial() const { return burst_ < kTrialBursts; }
  [[nodiscard]] bool wanted() const { return is_trial() ? burst_ % 2 == 1 : pays_; }

  // `spent` matters only in a trial.
  void finish_burst(u32 frames, std::chrono::nanoseconds spent) {
    if (is_trial()) {
      tallies_[burst_ % 2].frames += frames;
      tallies_[burst_ % 2].nanoseconds += spent.count();
    }
    burst_ = (burst_ + 1) % kPeriodBursts;
    if (burst_ != kTrialBursts) return;
    const auto& [plain, scouted] = tallies_;
    pays_ = scouted.nanoseconds * plain.frames < plain.nanoseconds * scouted.frames;
    tallies_ = {};
  }

 private:
  static constexpr u32 kTrialBursts = 32;
  static constexpr u32 kPeriodBursts = 1024;

  struct Tally {
    u64 frames = 0;
    u64 nanoseconds = 0;
  };

  std::array<Tally, 2> tallies_{};
  u32 burst_ = 0;
  bool pays_ = false;
};

}  // namespace xb::dataplane
