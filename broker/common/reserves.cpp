#include "broker/common/reserves.hpp"

#include <sys/resource.h>
#include <future>
#include <thread>
#include <vector>
#include "base/scope_guard.hpp"

namespace xb::broker {

// A new fd has the lowest free number, so its number tells how many are left at most.
Result<> check_spare_fds(const std::string& purpose, const Fd& newest, SpareFds spare) {
  constexpr rlim_t kUsualLimit = 1024;  // Under a lower one, the reserve shrinks in proportion.
  rlimit limit{};
  TRY(checked(::getrlimit(RLIMIT_NOFILE, &limit), "getrlimit"));
  const rlim_t reserve =
      static_cast<rlim_t>(spare) * std::min(limit.rlim_cur, kUsualLimit) / kUsualLimit;
  if (newest.get() + reserve < limit.rlim_cur) return {};
  return fail(EMFILE, "the broker has no fd for {}; raise its limit on open files, now {}", purpose,
              limit.rlim_cur);
}

// Several limits apply, and only trying tests them all.
Result<> check_spare_threads(const std::string& purpose) {
  constexpr size_t kSpareThreads = 8;
  std::promise<void> all_started;
  const std::shared_future<void> may_end = all_started.get_future();
  std::vector<std::jthread> threads;
  threads.reserve(kSpareThreads);
  const ScopeGuard let_them_end([&] { all_started.set_value(); });
  try {
    while (threads.size() < kSpareThreads) threads.emplace_back([may_end] { may_end.wait(); });
  } catch (const std::system_error&) {
    return fail(EAGAIN,
                "the broker has no thread for {}; raise its limit on tasks or address space",
                purpose);
  }
  return {};
}

}  // namespace xb::broker
