#pragma once

#include <memory>

#include "runtime/execution.hpp"

namespace xb::dataplane {

// One slot for each possible CPU. Only the holder of a slot runs programs as that CPU, and what it
// finds in runtime::Objects stays valid until it lets go. Waiters are served in turn, so hold a
// slot for one burst, or for about a millisecond.
class CpuSlots {
 public:
  struct Slot;

  class Held {
   public:
    explicit Held(Slot& slot);
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held();
    [[nodiscard]] runtime::Execution& execution() const;

   private:
    Slot& slot_;
  };

  CpuSlots(const runtime::Objects& objects, runtime::Host& host);
  ~CpuSlots();

  [[nodiscard]] u32 count() const { return count_; }
  Held hold(u32 cpu);
  // Returns once every slot that was held has been let go: a grace period.
  void synchronize();

 private:
  u32 count_;
  std::unique_ptr<Slot[]> slots_;
};

}  // namespace xb::dataplane
