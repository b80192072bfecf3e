#include "broker/calls/refusals.hpp"

#include <algorithm>

namespace xb::broker {
namespace {

// A reason may quote a client, which must not forge log lines or steer a terminal.
std::string as_one_line(std::string_view text) {
  std::string line(text.substr(0, Refusals::kLongestReason));
  std::replace_if(
      line.begin(), line.end(), [](u8 character) { return character < ' ' || character > '~'; },
      '?');
  return line;
}

}  // namespace

void Refusals::note(const std::string& container, pid_t thread, std::string_view call,
                    const Error& error) {
  if (error.why.empty()) return;
  Refusal refusal{container,
                  std::string(call),
                  {error.code, as_one_line(error.why)},
                  thread,
                  std::chrono::system_clock::now(),
                  1};
  if (const std::optional<u64> left_out = log_budget_.admit(container, LogBudget::Clock::now())) {
    log::info(
        "{}thread {}: {} failed: {}{}",
        container.empty() ? "" : fmt::format("container {}, ", container), thread, call,
        refusal.error.why,
        *left_out == 0 ? "" : fmt::format(" (after {} failures that were not logged)", *left_out));
  }

  const std::lock_guard lock(mutex_);
  size_t of_container = 1;
  std::erase_if(recent_, [&](const Refusal& old) {
    if (old.container != container) return false;
    const bool repeats = old.call == call && old.error.why == refusal.error.why;
    if (repeats) refusal.count += old.count;
    return repeats || (!container.empty() && ++of_container > kMostOfOneContainer);
  });
  recent_.insert(recent_.begin(), std::move(refusal));
  recent_.resize(std::min(recent_.size(), kMostKept));
}

std::vector<Refusals::Refusal> Refusals::recent() const {
  const std::lock_guard lock(mutex_);
  return recent_;
}

}  // namespace xb::broker
