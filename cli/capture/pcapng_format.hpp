#pragma once

#include "base/types.hpp"

// The numbers of the pcapng format that we read or write.
namespace xb::cli::pcapng {

enum class BlockType : u32 {
  section = 0x0a0d0d0a,
  interface = 1,
  old_packet = 2,
  simple_packet = 3,
  packet = 6,
};

enum class Option : u16 {
  end = 0,
  comment = 1,
  interface_name = 2,
  application = 4,
  packet_id = 5,
  queue = 6,
  verdict = 7,
  time_resolution = 9,
  time_offset = 14,
};

constexpr u32 kByteOrderMark = 0x1a2b3c4d;
constexpr u16 kMajorVersion = 1;
constexpr u16 kEthernetLink = 1;

}  // namespace xb::cli::pcapng
