#pragma once

#include <array>

#include "dataplane/frames/checksum.hpp"

namespace xb::dataplane {

// Joins consecutive segments of a TCP stream behind the headers of the first, by the rules of the
// kernel's GRO, so that the stack handles them once. It takes only segments with a partial
// checksum: a local sender's, which were one packet until XDP made it split them.
class TcpTrain {
 public:
  TcpTrain(Packet& first, const Transport& transport);

  // The payload that `next` adds; empty if it does not continue the train.
  ByteSpan append(const Packet& next);
  // Makes the first segment's headers describe the whole train.
  void seal() const;

  [[nodiscard]] u32 segment_size() const { return segment_size_; }

 private:
  using Headers = std::array<u8, 160>;

  // What all segments must have in common. Nothing unless the packet is an ordinary data segment.
  [[nodiscard]] std::optional<Headers> fixed_headers_of(const Packet& packet) const;

  Packet& first_;
  Transport transport_;
  u32 headers_size_;
  u32 segment_size_;
  u32 payload_size_;
  u8 last_flags_ = 0;
  std::optional<Headers> fixed_headers_;  // Nothing once no more may follow.
};

}  // namespace xb::dataplane
