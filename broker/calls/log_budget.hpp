#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "base/types.hpp"
#include "broker/common/locks.hpp"

namespace xb::broker {

// Bounds the log lines that clients cause, so that none can fill the disk or silence another.
class LogBudget {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr u32 kLinesPerPeriod = 500;
  static constexpr std::chrono::seconds kPeriod{10};

  // Nothing if the line must be left out, and else how many of that source's were before it.
  std::optional<u64> admit(const std::string& source, Clock::time_point now);

 private:
  struct Account {
    Clock::time_point period_end;
    u32 lines = 0;
    u64 left_out = 0;
  };

  Mutex mutex_{Rank::table};
  std::map<std::string, Account> accounts_;
};

}  // namespace xb::broker
