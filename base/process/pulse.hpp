#pragma once

#include <atomic>
#include <chrono>
#include "base/shared_memory.hpp"
#include "base/wire.hpp"

namespace xb {

// Shared memory in which the threads of a process show that they are not hung.
struct PulsePage {
  static constexpr u32 kMaxThreads = 1025;
  static constexpr u64 kSlowStep = u64{1} << 63;

  struct alignas(64) Thread {
    std::atomic<u64> beats;  // 0 while it is not watched.
  };
  std::atomic<u32> thread_count;
  Thread threads[kMaxThreads];
};

// For the watched process. In one that nobody watches, these do nothing.
namespace pulse {

// A thread is watched from its first beat, and must beat at least this often from then on.
constexpr int kPeriodMs = 250;

// Before any other thread starts. The caller is then watched, and in a slow step.
Result<> show_in(int memory);
void beat();
// Excuses a watched thread until its next beat, for a time that only a hang can exceed.
void begin_slow_step();
void stop();

}  // namespace pulse

// For the watcher, which counts its own looks and not time, so that a pause of its own or of the
// whole host blames nobody.
class PulseWatch {
 public:
  static constexpr std::chrono::milliseconds kLookPeriod{100};

  PulseWatch() = default;
  static Result<PulseWatch> create();

  [[nodiscard]] const SharedFd& memory() const { return memory_; }
  // Call it once in each period. Returns whether a thread is hung.
  bool look(bool process_is_stopped);

 private:
  struct Seen {
    u64 beats = 0;
    u32 looks = 0;  // For which that has not changed.
  };

  SharedFd memory_;
  Mapping page_;
  std::vector<Seen> seen_;
};

}  // namespace xb
