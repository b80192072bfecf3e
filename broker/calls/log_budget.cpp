#include "broker/calls/log_budget.hpp"

#include <utility>

namespace xb::broker {

std::optional<u64> LogBudget::admit(const std::string& source, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Account& account = accounts_[source];
  if (now >= account.period_end) {
    account.period_end = now + kPeriod;
    account.lines = 0;
    // Containers come and go.
    std::erase_if(accounts_,
                  [&](const auto& other) { return now >= other.second.period_end + kPeriod; });
  }
  if (account.lines == kLinesPerPeriod) {
    ++account.left_out;
    return std::nullopt;
  }
  ++account.lines;
  return std::exchange(account.left_out, 0);
}

}  // namespace xb::broker
