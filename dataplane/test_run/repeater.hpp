#pragma once

#include "dataplane/objects/program_run.hpp"

namespace xb::dataplane {

// Runs a program a number of times over one context, in turns short enough to share a CPU slot.
class Repeater {
 public:
  explicit Repeater(u32 repeat) : repeat_(repeat) {}

  // Runs the program at least once.
  template <typename Frame>
  void take_turn(const ProgramRun& run, Frame* context);

  [[nodiscard]] bool finished() const { return done_ >= repeat_; }
  [[nodiscard]] u32 return_value() const { return return_value_; }
  // Time spent waiting for the slot does not count.
  [[nodiscard]] u32 mean_nanoseconds() const;

 private:
  u32 repeat_;
  u32 done_ = 0;
  u32 batch_size_ = 1;  // Runs between two looks at the clock.
  u32 return_value_ = 0;
  u64 nanoseconds_ = 0;
};

}  // namespace xb::dataplane
