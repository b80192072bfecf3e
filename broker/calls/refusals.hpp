#pragma once

#include <vector>
#include "base/result.hpp"
#include "broker/calls/log_budget.hpp"

namespace xb::broker {

// Tells the operator why clients' calls have failed: in the log, and in `status`.
class Refusals {
 public:
  static constexpr size_t kMostKept = 32;
  static constexpr size_t kMostOfOneContainer = 8;  // So that none can push out the others'.
  static constexpr size_t kLongestReason = 500;

  struct Refusal {
    std::string container;
    std::string call;
    Error error;
    pid_t thread = 0;  // These two are of the last time.
    std::chrono::system_clock::time_point time;
    u64 count = 0;
  };

  // An error without a reason is the kernel's routine answer, and no refusal of ours.
  void note(const std::string& container, pid_t thread, std::string_view call, const Error& error);
  // The newest first. One that repeats is there once.
  [[nodiscard]] std::vector<Refusal> recent() const;

 private:
  LogBudget log_budget_;
  mutable Mutex mutex_{Rank::table};
  std::vector<Refusal> recent_;
};

}  // namespace xb::broker
