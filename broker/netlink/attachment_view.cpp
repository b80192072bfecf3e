#include "broker/netlink/attachment_view.hpp"

#include "broker/ports/steering_hook.hpp"

namespace xb::broker {

std::optional<XdpState> AttachmentView::operator()(const KernelXdp& kernel) {
  std::optional<XdpState> attached = find(kernel);
  // The client may just have closed the link.
  if (attached && attached->link_id != 0 && !std::exchange(settled_, true)) {
    call_.let_others_run();
    lookup_.handles.settle();
    attached = find(kernel);
  }
  if (attached) return attached;
  if (kernel.program_id != 0 && may_be_steering_program(kernel.program_id)) return XdpState{};
  return std::nullopt;
}

std::optional<XdpState> AttachmentView::find(const KernelXdp& kernel) {
  const Attachments& attachments = lookup_.attachments;
  if (attachments.empty()) return std::nullopt;
  // The client may just have moved the interface, and its program is on the way.
  if (network_ids_.empty()) lookup_.networks.catch_up();
  const std::optional<i32> netnsid = kernel.netnsid ? kernel.netnsid : netnsid_;
  if (!network_ids_.contains(netnsid)) network_ids_[netnsid] = find_network(netnsid).value_or(0);
  return attachments.find(network_ids_[netnsid], kernel.interface_index);
}

Result<u64> AttachmentView::find_network(std::optional<i32> netnsid) {
  const auto own = TRY(NetworkNamespace::open(share(TRY(socket_.open_network_namespace()))));
  if (!netnsid) return own->id();
  for (const auto& other : lookup_.networks.all()) {
    if (own->netnsid_of(other->fd()->get()) == netnsid) return other->id();
  }
  return fail(ENOENT);
}

}  // namespace xb::broker
