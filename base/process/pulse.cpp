#include "base/process/pulse.hpp"

#include <algorithm>

namespace xb {
namespace {

constexpr auto kLooksUntilHung = std::chrono::seconds(2) / PulseWatch::kLookPeriod;
constexpr auto kLooksForSlowStep = std::chrono::seconds(60) / PulseWatch::kLookPeriod;

PulsePage* own_page = nullptr;
thread_local std::atomic<u64>* own_beats = nullptr;
thread_local u64 beat_count = 0;

void show(u64 value) {
  if (own_beats == nullptr) {
    if (own_page == nullptr || own_page->thread_count >= PulsePage::kMaxThreads) return;
    own_beats = &own_page->threads[own_page->thread_count++ % PulsePage::kMaxThreads].beats;
  }
  own_beats->store(value, std::memory_order_relaxed);  // It orders nothing.
}

}  // namespace

Result<> pulse::show_in(int memory) {
  own_page = TRY(Mapping::shared(memory, sizeof(PulsePage))).release<PulsePage>();
  show(++beat_count | PulsePage::kSlowStep);
  return {};
}

void pulse::beat() { show(++beat_count); }
void pulse::begin_slow_step() {
  if (own_beats != nullptr) show(++beat_count | PulsePage::kSlowStep);
}
void pulse::stop() { show(0); }

Result<PulseWatch> PulseWatch::create() {
  PulseWatch watch;
  watch.memory_ = share(TRY(create_shared_memory("xdp-broker-pulse", sizeof(PulsePage))));
  watch.page_ = TRY(Mapping::shared(watch.memory_->get(), sizeof(PulsePage)));
  // Loading its libraries is the first thread's first step.
  watch.page_.as<PulsePage>()->threads[0].beats = PulsePage::kSlowStep;
  return watch;
}

bool PulseWatch::look(bool process_is_stopped) {
  const PulsePage& page = *page_.as<PulsePage>();
  seen_.resize(std::clamp<u32>(page.thread_count, 1, PulsePage::kMaxThreads));
  bool is_hung = false;
  for (size_t thread = 0; thread < seen_.size(); ++thread) {
    const u64 beats = page.threads[thread].beats;
    Seen& seen = seen_[thread];
    seen = {beats, beats != 0 && beats == seen.beats ? seen.looks + 1 : 0};
    const bool is_excused = (beats & PulsePage::kSlowStep) != 0 && !process_is_stopped;
    is_hung = is_hung || seen.looks >= (is_excused ? kLooksForSlowStep : kLooksUntilHung);
  }
  return is_hung;
}

}  // namespace xb
