#pragma once

#include <deque>

#include "broker/streams/ring_buffers.hpp"

namespace xb::broker {

// Tells the file system what only the broker knows: whether a polled ring buffer is readable, and
// what `cat` of a pin prints.
class Questions {
 public:
  Questions(const Registry& registry, const BpffsLink& bpffs, RingBuffers& rings)
      : registry_(registry), bpffs_(bpffs), rings_(rings) {}

  [[noreturn]] void take_forever();
  // A large map takes long to print, and readers of ring buffers must not wait for that.
  [[noreturn]] void print_forever();

 private:
  void take(const bpffs::Question& question);
  [[nodiscard]] Result<Fd> print(bpffs::ObjectRef object) const;
  void send(const bpffs::Answer& answer) const;

  const Registry& registry_;
  const BpffsLink& bpffs_;
  RingBuffers& rings_;
  Mutex mutex_{Rank::table};
  std::condition_variable_any has_work_;
  std::deque<bpffs::Question> to_print_;
};

}  // namespace xb::broker
