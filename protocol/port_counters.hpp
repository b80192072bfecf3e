#pragma once

#include <array>

#include "base/types.hpp"

namespace xb::protocol {

// In the order of enum xdp_action.
constexpr std::array kVerdictNames{"aborted", "drop", "pass", "tx", "redirect"};

// Why a frame was lost that its program did not ask to drop.
enum class DropCause : u8 {
  ring_full,
  no_buffer,
  bad_redirect,  // No target was chosen, or it does not exist.
  too_large,
  link_down,
  refused,      // By the device or the kernel that we handed it to.
  map_program,  // The program of a devmap or cpumap entry dropped it.
  no_program,   // The attached program was not loaded.
};
constexpr std::array kDropCauseNames{"ring_full", "no_buffer", "bad_redirect", "too_large",
                                     "link_down", "refused",   "map_program",  "no_program"};

// What became of the frames that arrived on one queue. Each has either a verdict or is `missed`.
// `drops` gives the cause for those that were missed, and for those lost after their verdict.
struct QueueCounters {
  u64 missed = 0;
  std::array<u64, kVerdictNames.size()> verdicts{};
  std::array<u64, kDropCauseNames.size()> drops{};

  void drop(DropCause cause, u64 frames = 1) { drops[static_cast<size_t>(cause)] += frames; }
  void miss(DropCause cause, u64 frames = 1) {
    missed += frames;
    drop(cause, frames);
  }
  [[nodiscard]] u64 dropped(DropCause cause) const { return drops[static_cast<size_t>(cause)]; }

  // All that arrived.
  [[nodiscard]] u64 frames() const {
    u64 total = missed;
    for (const u64 count : verdicts) total += count;
    return total;
  }

  QueueCounters& operator+=(const QueueCounters& other) {
    missed += other.missed;
    for (size_t i = 0; i < verdicts.size(); ++i) verdicts[i] += other.verdicts[i];
    for (size_t i = 0; i < drops.size(); ++i) drops[i] += other.drops[i];
    return *this;
  }
};

}  // namespace xb::protocol
