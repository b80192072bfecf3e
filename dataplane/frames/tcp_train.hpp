#pragma once

#include <array>

#include "dataplane/frames/checksum.hpp"

namespace xb::dataplane {

// Joins consecutive segments of a TCP stream behind the headers of the first, by the rules of the
// kernel's GRO, so that the stack handles them once. A local sender's have a partial checksum, and
// were one packet until XDP made it split them. Those from a wire must have the right checksum,
// since the stack will not see it.
class TcpTrain {
 public:
  TcpTrain(Packet& first, const Transport& transport);

  // The payload that `next` adds; empty if it does not continue the train.
  ByteSpan append(const Packet& next);
  // Makes the first segment's headers describe the whole train, with a partial checksum.
  void seal() const;

  [[nodiscard]] u32 segment_size() const { return segment_size_; }

 private:
  using Headers = std::array<u8, 160>;

  // What all segments must have in common. Nothing unless the packet is an ordinary data segment.
  [[nodiscard]] std::optional<Headers> fixed_headers_of(const Packet& packet) const;
  [[nodiscard]] u16 pseudo_header_sum(u32 payload_size) const;
  [[nodiscard]] bool has_right_checksum(const Packet& segment) const;
  [[nodiscard]] bool keeps_its_ip_id(const Packet& next) const;

  Packet& first_;
  Transport transport_;
  u32 headers_size_;
  u32 segment_size_;
  u32 payload_size_;
  u8 last_flags_ = 0;
  std::optional<Headers> fixed_headers_;  // Nothing once no more may follow.
};

}  // namespace xb::dataplane
