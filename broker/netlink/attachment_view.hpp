#pragma once

#include <map>

#include "broker/attach/attachments.hpp"
#include "broker/netlink/client_socket.hpp"
#include "broker/netlink/replies.hpp"

namespace xb::broker {

// Where to learn what is attached.
struct AttachmentLookup {
  Networks& networks;
  Handles& handles;
  const Attachments& attachments;
};

// The XdpView of one datagram: our attachments show, our steering programs never do, and a program
// that someone has attached without us stays as the kernel reports it.
class AttachmentView {
 public:
  // `netnsid` is where a notification from another namespace comes from.
  AttachmentView(const AttachmentLookup& lookup, Call& call, const ClientSocket& socket,
                 std::optional<i32> netnsid)
      : lookup_(lookup), call_(call), socket_(socket), netnsid_(netnsid) {}

  std::optional<XdpState> operator()(const KernelXdp& kernel);

 private:
  std::optional<XdpState> find(const KernelXdp& kernel);
  Result<u64> find_network(std::optional<i32> netnsid);

  const AttachmentLookup& lookup_;
  Call& call_;
  const ClientSocket& socket_;
  std::optional<i32> netnsid_;
  std::map<std::optional<i32>, u64> network_ids_;
  bool settled_ = false;
};

}  // namespace xb::broker
