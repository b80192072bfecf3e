#include "broker/ports/pass_device.hpp"

#include <bpf/libbpf.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sodium.h>
#include <sys/ioctl.h>

#include "base/kernel_version.hpp"
#include "broker/common/kernel_program.hpp"
#include "broker/ports/sockets.hpp"
#include "broker/ports/steering_hook.hpp"
#include "broker/ports/taps.hpp"

namespace xb::broker {
namespace {

constexpr std::string_view kNamePrefix = "xb_pass";

// A frame's mark is its port's ifindex, and its priority one of these. To set either takes
// CAP_NET_RAW or CAP_NET_ADMIN, and our program drops all other frames.
constexpr u32 kStraightIn = 0x78627061;
constexpr u32 kPastGenericXdp = kStraightIn + 1;

// In these programs, r6 holds the context.
assembly::Code if_priority(u32 priority, const assembly::Code& body) {
  using namespace assembly;
  return sequence({load(BPF_W, r2, r6, offsetof(__sk_buff, priority)), set(r3, priority),
                   unless(r2, BPF_JNE, r3, body)});
}

assembly::Code enter_port() {
  using namespace assembly;
  return sequence({load(BPF_W, r1, r6, offsetof(__sk_buff, mark)), set(r2, 0),
                   store(BPF_W, r6, offsetof(__sk_buff, mark), r2),
                   store(BPF_W, r6, offsetof(__sk_buff, priority), r2), set(r2, BPF_F_INGRESS),
                   call(BPF_FUNC_redirect), return_r0()});
}

// Generic XDP lets a frame by that has been redirected to an egress, so we do that first.
assembly::Code come_round_again() {
  using namespace assembly;
  return sequence({set(r2, kStraightIn), store(BPF_W, r6, offsetof(__sk_buff, priority), r2),
                   load(BPF_W, r1, r6, offsetof(__sk_buff, ifindex)), set(r2, 0),
                   call(BPF_FUNC_redirect), return_r0()});
}

assembly::Code wrap_and_enter_port(u64 tag) {
  using namespace assembly;
  const Code write_tag = sequence({set_wide(r3, tag), store(BPF_DW, r2, 0, r3), enter_port()});
  const Code tag_header =
      sequence({load(BPF_W, r2, r6, offsetof(__sk_buff, data)),
                load(BPF_W, r3, r6, offsetof(__sk_buff, data_end)), copy(r4, r2),
                add(r4, sizeof(tag)), unless(r4, BPF_JGT, r3, write_tag)});
  return sequence({set(r2, ETH_HLEN), set(r3, 0), call(BPF_FUNC_skb_change_head), set(r2, 0),
                   unless(r0, BPF_JNE, r2, tag_header)});
}

Result<Fd> load_egress_program(u64 tag) {
  using namespace assembly;
  return load_into_kernel(BPF_PROG_TYPE_SCHED_CLS, "xb_to_stack",
                          sequence({copy(r6, r1), if_priority(kStraightIn, enter_port()),
                                    if_priority(kPastGenericXdp, tag != 0 ? wrap_and_enter_port(tag)
                                                                          : come_round_again()),
                                    set(r0, TC_ACT_SHOT), return_r0()}));
}

// By tcx, or before Linux 6.6 by a filter on a clsact qdisc. The device holds either.
Result<> attach_to_egress(int program, u32 ifindex) {
  const auto tcx = static_cast<bpf_attach_type>(abi::kAttachTcxEgress);
  if (bpf_prog_attach(program, static_cast<int>(ifindex), tcx, 0) == 0) return {};

  bpf_tc_hook hook{};
  clear_options(hook);
  hook.ifindex = static_cast<int>(ifindex);
  hook.attach_point = BPF_TC_EGRESS;
  bpf_tc_opts filter{};
  clear_options(filter);
  filter.prog_fd = program;
  if (bpf_tc_hook_create(&hook) < 0 || bpf_tc_attach(&hook, &filter) < 0) {
    return fail_errno("XDP_PASS needs tcx, or the clsact qdisc and cls_bpf");
  }
  return {};
}

Result<Fd> load_bypass_program() {
  using namespace assembly;
  const Code redirect =
      sequence({load(BPF_W, r6, r2, 0), set(r2, ETH_HLEN), call(BPF_FUNC_xdp_adjust_head),
                copy(r1, r6), set(r2, 0), call(BPF_FUNC_redirect), return_r0()});
  return load_into_kernel(BPF_PROG_TYPE_XDP, "xb_to_wire",
                          sequence({load(BPF_W, r2, r1, offsetof(xdp_md, data)),
                                    load(BPF_W, r3, r1, offsetof(xdp_md, data_end)), copy(r4, r2),
                                    add(r4, 2 * ETH_HLEN), unless(r4, BPF_JGT, r3, redirect),
                                    set(r0, XDP_DROP), return_r0()}));
}

Result<> bring_up(const NetworkNamespace& network, u32 index) {
  NetlinkRequest request(RTM_SETLINK, 0,
                         ifinfomsg{.ifi_index = static_cast<int>(index),
                                   .ifi_flags = IFF_UP | IFF_NOARP,
                                   .ifi_change = IFF_UP | IFF_NOARP | IFF_MULTICAST});
  request.put_value(IFLA_MTU, protocol::kPassDeviceMtu);
  request.put(IFLA_IFALIAS, "xdp-broker's way into the stack");
  return network.request(request);
}

}  // namespace

u64 PassDevice::new_return_tag() {
  u64 tag = 0;
  if (!kernel_is_at_least(6, 6)) randombytes_buf(&tag, sizeof(tag));
  return tag;
}

Result<PassDevice> PassDevice::create(const NetworkNamespace& network, u64 return_tag) {
  PassDevice device;
  TRY(network.run_inside([&]() -> Result<> {
    device.tap = share(TRY(create_tap(fmt::format("{}%d", kNamePrefix))));
    // Neither IPv6 nor a network manager takes an interest in this kind of link.
    TRY(checked(::ioctl(device.tap->get(), TUNSETLINK, ARPHRD_EETHER), "set up the pass device"));
    device.index = TRY(locate_tap(device.tap)).index;
    return attach_to_egress(TRY(load_egress_program(return_tag)).get(), device.index);
  }));
  TRY(bring_up(network, device.index));
  return device;
}

Result<> PassDevice::check(const NetworkNamespace& network) const {
  const Interface details = TRY(network.interface(index));
  if (details.hardware_type != ARPHRD_EETHER) return fail(ENODEV);
  const bool works = (details.flags & IFF_UP) != 0 && details.mtu == protocol::kPassDeviceMtu;
  return works ? Result<>() : bring_up(network, index);
}

Result<Fd> PassDevice::open_bypass(const std::shared_ptr<NetworkNamespace>& network) const {
  TRY(set_kernel_xdp({network, index}, TRY(load_bypass_program()).get(), XDP_FLAGS_SKB_MODE));
  return open_stack_socket({network, index}, Steering::native);
}

void PassDevice::remove() const {
  if (tap) (void)locate_tap(tap).and_then(delete_interface);
}

bool is_about_pass_device(const NetlinkMessage& link) {
  return link.fixed<ifinfomsg>().value_or(ifinfomsg{}).ifi_type == ARPHRD_EETHER &&
         link.attributes<ifinfomsg>().string(IFLA_IFNAME).starts_with(kNamePrefix);
}

Result<Fd> open_stack_socket(const InterfaceRef& port, Steering mode) {
  Fd socket = TRY(open_packet_socket(*port.network));
  TRY(set_option(socket.get(), SOL_SOCKET, SO_MARK, port.index));
  TRY(set_option(socket.get(), SOL_SOCKET, SO_PRIORITY,
                 mode == Steering::generic ? kPastGenericXdp : kStraightIn));
  return socket;
}

}  // namespace xb::broker
