#pragma once

#include <algorithm>
#include <array>
#include <chrono>

#include "runtime/burst.hpp"

namespace xb::dataplane {

// Decides how a queue's bursts are scouted. A scout saves much when the flows' entries are out of
// the cache and only costs when they are in it, so now and then each choice is timed.
class Scouting {
 public:
  // With fewer frames there is too little to overlap.
  static constexpr u32 kSmallestBurst = 8;
  // The choice of the quick scout. The others are numbers of rounds for the thorough one.
  static constexpr u32 kQuick = runtime::kMostScoutRounds + 1;

  [[nodiscard]] bool is_trial() const { return burst_ < kChoices * kSamples; }
  [[nodiscard]] u32 choice() const { return is_trial() ? burst_ % kChoices : best_; }

  // `spent` matters only in a trial.
  void finish_burst(u32 frames, std::chrono::nanoseconds spent) {
    if (is_trial()) samples_[choice()][burst_ / kChoices] = spent * runtime::kBurstSize / frames;
    burst_ = (burst_ + 1) % kPeriodBursts;
    if (burst_ != kChoices * kSamples) return;
    // Medians, because one interrupt outweighs many bursts.
    for (Samples& samples : samples_) std::sort(samples.begin(), samples.end());
    const auto faster = [](const Samples& one, const Samples& other) {
      return one[kSamples / 2] < other[kSamples / 2];
    };
    best_ = std::min_element(samples_.begin(), samples_.end(), faster) - samples_.begin();
  }

 private:
  static constexpr u32 kChoices = kQuick + 1;
  static constexpr u32 kSamples = 11;
  static constexpr u32 kPeriodBursts = 4096;
  using Samples = std::array<std::chrono::nanoseconds, kSamples>;

  std::array<Samples, kChoices> samples_{};
  u32 burst_ = 0;
  u32 best_ = 0;
};

}  // namespace xb::dataplane
