#include "broker/netlink/ack.hpp"
#include "broker/netlink/replies.hpp"
#include "broker/netlink/requests.hpp"
#include "broker/network/interface.hpp"
#include "fuzz/target.hpp"

// The input is one datagram, taken both as a client's requests and as the replies to it.
void xb::fuzz::try_netlink(ByteView input) {
  using namespace broker;
  for (const NetlinkMessage& message : split_messages(input)) {
    (void)parse_interface(message);
    (void)program_fds_in(message);
    (void)vet_for_forwarding(message);
    if (!is_xdp_request(message)) continue;
    (void)without_xdp(message, 1);
    const Result<> outcome = parse_xdp_attribute(message).map([](const XdpAttribute&) {});
    require(split_messages(build_ack(message, outcome, {.extended = true})).size() == 1);
  }

  const XdpView view = [](const KernelXdp& kernel) {
    return XdpState{.program_id = kernel.interface_index};
  };
  u32 next_message = 0;
  do {
    const Portion portion = rewrite_datagram(input, next_message, input.size(), view);
    require(portion.next_message == 0 || portion.next_message > next_message);
    next_message = portion.next_message;
  } while (next_message != 0);
}
