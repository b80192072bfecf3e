#include "broker/calls/refusals.hpp"
#include "base/versions/catch.hpp"

namespace xb::broker {

TEST_CASE("a refusal that repeats is counted, and moves to the front", "[broker]") {
  Refusals refusals;
  refusals.note("", 1, "A", {EINVAL, "first"});
  refusals.note("", 2, "B", {EINVAL, "second"});
  refusals.note("", 3, "A", {ENOENT, ""});
  refusals.note("", 4, "A", {EINVAL, "first"});
  const auto recent = refusals.recent();
  REQUIRE(recent.size() == 2);
  CHECK(std::tie(recent[0].call, recent[0].thread, recent[0].count) == std::tuple("A", 4, 2U));
  CHECK(recent[1].count == 1);
}

TEST_CASE("a container's refusals are bounded, and stay text", "[broker]") {
  Refusals refusals;
  refusals.note("", 1, "A", {EINVAL, "the host's"});
  for (int number = 0; number < 40; ++number)
    refusals.note("noisy", 2, "A", {EINVAL, fmt::format("{}\n\x1b[2J", number)});
  const auto recent = refusals.recent();
  REQUIRE(recent.size() == Refusals::kMostOfOneContainer + 1);
  CHECK(recent.front().error.why == "39??[2J");
  CHECK(recent.back().error.why == "the host's");
}

}  // namespace xb::broker
