#include "base/truncation.hpp"

#include <map>
#include <mutex>

namespace xb {
namespace {

// The handler may use these: it runs only for an access to a mapping, never under the lock.
struct Guards {
  std::mutex mutex;
  std::map<const u8*, const TruncationGuard*> by_end;
};
Guards& guards() {
  static auto* all = new Guards;  // Threads may outlive static destructors.
  return *all;
}

}  // namespace

Result<std::unique_ptr<TruncationGuard>> TruncationGuard::create(int file, ByteView mapping) {
  Fd copy = TRY(duplicate(file));
  std::unique_ptr<TruncationGuard> guard(new TruncationGuard(std::move(copy), mapping));
  TRY(checked(::ftruncate(file, static_cast<off_t>(mapping.size())), "size shared memory"));
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  const std::lock_guard lock(guards().mutex);
  TRY(checked(::sigaction(SIGBUS, &action, nullptr), "handle SIGBUS"));
  guards().by_end[mapping.data() + mapping.size()] = guard.get();
  return guard;
}

TruncationGuard::~TruncationGuard() {
  const std::lock_guard lock(guards().mutex);
  guards().by_end.erase(mapping_.data() + mapping_.size());
}

void TruncationGuard::on_fault(int signal, siginfo_t* fault, void* /*context*/) {
  const int interrupted_errno = errno;
  const auto* address = static_cast<const u8*>(fault->si_addr);
  const std::lock_guard lock(guards().mutex);
  const auto found = guards().by_end.upper_bound(address);
  const TruncationGuard* guard = found != guards().by_end.end() ? found->second : nullptr;
  if (fault->si_code != BUS_ADRERR || guard == nullptr || address < guard->mapping_.data() ||
      ::ftruncate(guard->file_.get(), static_cast<off_t>(guard->mapping_.size())) != 0) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
  errno = interrupted_errno;
}

}  // namespace xb
