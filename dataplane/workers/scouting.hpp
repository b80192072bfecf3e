#pragma once

#include <algorithm>
#include <array>
#include <chrono>

#include "runtime/burst.hpp"

namespace xb::dataplane {

// Decides how a queue's bursts are scouted. A scout saves much when the flows' entries are out of
// the cache and only costs when they are in it, so now and then each plan is timed on a train.
class Scouting {
 public:
  // With fewer frames there is too little to overlap.
  static constexpr u32 kSmallestBurst = 8;

  enum class Way { none, quick, thorough, for_new_keys };
  struct Plan {
    Way way;
    u32 rounds;
    bool looks_ahead;  // Scouts the next burst before this one runs.

    bool operator==(const Plan&) const = default;
  };
  static constexpr auto kPlans = std::to_array<Plan>({
      {Way::none, 0, false},
      {Way::quick, 1, false},
      {Way::quick, 1, true},
      {Way::thorough, 1, false},
      {Way::thorough, 1, true},
      {Way::thorough, 2, false},
      {Way::thorough, 2, true},
      {Way::thorough, runtime::kMostScoutRounds, true},
      {Way::for_new_keys, 1, false},
      {Way::for_new_keys, 1, true},
  });

  [[nodiscard]] bool is_trial() const { return train_ < kPlans.size() * kSamples; }
  [[nodiscard]] const Plan& plan() const {
    return kPlans[is_trial() ? train_ % kPlans.size() : best_];
  }

  // `spent` matters only in a trial.
  void finish_train(u32 frames, std::chrono::nanoseconds spent) {
    if (is_trial()) {
      samples_[train_ % kPlans.size()][train_ / kPlans.size()] =
          spent * runtime::kBurstSize / frames;
    }
    train_ = (train_ + 1) % kPeriodTrains;
    if (train_ != kPlans.size() * kSamples) return;
    // Medians, because one interrupt outweighs many bursts.
    for (Samples& samples : samples_) std::sort(samples.begin(), samples.end());
    const auto faster = [](const Samples& one, const Samples& other) {
      return one[kSamples / 2] < other[kSamples / 2];
    };
    best_ = std::min_element(samples_.begin(), samples_.end(), faster) - samples_.begin();
  }

 private:
  static constexpr u32 kSamples = 11;
  static constexpr u32 kPeriodTrains = 4096;
  using Samples = std::array<std::chrono::nanoseconds, kSamples>;

  std::array<Samples, kPlans.size()> samples_{};
  u32 train_ = 0;
  u32 best_ = 0;
};

}  // namespace xb::dataplane
