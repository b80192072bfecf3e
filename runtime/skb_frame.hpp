#pragma once

#include "runtime/xdp_frame.hpp"

namespace xb::runtime {

// The context of a socket filter or tc program in a test run. As in XdpFrame, each u32 address is
// a whole pointer. All `md.len` bytes lie in one piece at `md.data`; `md.data_end` ends the part
// that the kernel would hold linear.
struct SkbFrame {
  __sk_buff md{};
  u32 buffer_start = 0;
  u32 buffer_end = 0;
  u32 mac_header = 0;
  u32 network_header = 0;
  u32 program_type = 0;
  // The sum of the bytes from the network header on, which helpers keep up (CHECKSUM_COMPLETE).
  bool has_checksum = false;
  u32 checksum = 0;
  // Set when the program asks what only the kernel knows. The run then has no valid result.
  bool needed_host_socket = false;
  u32 mtu = 0;                       // Of the interface `md.ifindex`.
  const Network* network = nullptr;  // Null while the namespace is not mirrored.
  bpf_sock socket{};                 // What `md.sk` points at.
};

}  // namespace xb::runtime
