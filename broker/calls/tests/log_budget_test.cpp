#include "broker/calls/log_budget.hpp"
#include "base/versions/catch.hpp"

namespace xb::broker {
namespace {

TEST_CASE("a source that floods the log is cut off alone, and for one period") {
  LogBudget budget;
  const auto start = LogBudget::Clock::now();
  u32 admitted = 0;
  for (u32 line = 0; line < LogBudget::kLinesPerPeriod + 7; ++line) {
    if (budget.admit("noisy", start)) ++admitted;
  }
  CHECK(admitted == LogBudget::kLinesPerPeriod);
  CHECK(budget.admit("quiet", start) == 0U);
  CHECK(budget.admit("noisy", start + LogBudget::kPeriod) == 7U);
  CHECK(budget.admit("noisy", start + LogBudget::kPeriod) == 0U);
}

}  // namespace
}  // namespace xb::broker
