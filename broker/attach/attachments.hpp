#pragma once

#include "broker/bpf/request.hpp"

namespace xb::broker {

class Program;

// Which program each interface runs, by the kernel's rules for modes, flags and links.
class Attachments {
 public:
  explicit Attachments(Broker& broker);

  // The predecessor's attachments, and its XDP links, which the caller holds until Handles does.
  // Programs and ports are restored by then.
  Result<std::vector<std::shared_ptr<Object>>> restore();
  void detach_all();
};

// BPF_LINK_CREATE with attach type BPF_XDP, for a program of type XDP.
Result<Reply> create_xdp_link(Request& request, const std::shared_ptr<Program>& program);

}  // namespace xb::broker
