#pragma once

#include <memory>

#include "dataplane/frames/low_memory.hpp"
#include "dataplane/frames/packet.hpp"

namespace xb::dataplane {

// Room for a fixed number of copies of frames, each in one piece.
class Scratch {
 public:
  static Result<Scratch> create(u32 capacity);

  [[nodiscard]] bool full() const { return used_ == capacity_; }
  // Copies the frame with its metadata and context. There must be room.
  Packet& copy(const Packet& original);
  void clear() { used_ = 0; }

 private:
  LowMemory memory_;
  std::unique_ptr<Packet[]> packets_;
  u32 capacity_ = 0;
  u32 used_ = 0;
};

}  // namespace xb::dataplane
