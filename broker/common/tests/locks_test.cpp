#include "base/versions/catch.hpp"
#include "broker/common/turns.hpp"

namespace xb::broker::test {
namespace {

#ifdef XB_CHECK_LOCK_ORDER
TEST_CASE("a lock rules out those of its own and every earlier rank", "[broker]") {
  Mutex ports(Rank::ports);
  {
    const std::lock_guard lock(ports);
    CHECK_FALSE(may_take(Rank::reaping));
    CHECK_FALSE(may_take(Rank::ports));
    CHECK(may_take(Rank::table));
  }
  CHECK(may_take(Rank::reaping));
}
#endif

TEST_CASE("a turn keeps out only those who want the same key", "[broker]") {
  Turns<> turns;
  auto first = turns.take(1);
  CHECK_FALSE(turns.try_take(1));
  CHECK(turns.try_take(2));
  CHECK(turns.take(1, [&] { first.reset(); }));
}

}  // namespace

}  // namespace xb::broker::test
