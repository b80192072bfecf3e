#include "broker/ports/stack_hook.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <net/if.h>
#include <sodium.h>
#include <sys/socket.h>

#include "base/scope_guard.hpp"
#include "broker/common/kernel_program.hpp"

namespace xb::broker {
namespace {

constexpr u32 kSecondPassMark = kToStackMark + 1;
constexpr u32 kTcxFirst = 1U << 3;  // BPF_F_BEFORE
constexpr u32 kFilterHandle = 0x7862;

// In these programs, r6 holds the context.
assembly::Code if_marked(u32 mark, const assembly::Code& body) {
  using namespace assembly;
  return sequence({load(BPF_W, r2, r6, offsetof(__sk_buff, mark)), set(r3, mark),
                   unless(r2, BPF_JNE, r3, body)});
}

assembly::Code redirect_to_own_interface(u32 new_mark, u32 flags) {
  using namespace assembly;
  return sequence({set(r2, new_mark), store(BPF_W, r6, offsetof(__sk_buff, mark), r2),
                   load(BPF_W, r1, r6, offsetof(__sk_buff, ifindex)), set(r2, flags),
                   call(BPF_FUNC_redirect), return_r0()});
}

assembly::Code turn_around() { return redirect_to_own_interface(0, BPF_F_INGRESS); }

// Generic XDP lets a frame by that has been redirected to an egress, so we do that first.
assembly::Code turn_around_in_two_passes() {
  return assembly::sequence({if_marked(kToStackMark, redirect_to_own_interface(kSecondPassMark, 0)),
                             if_marked(kSecondPassMark, turn_around())});
}

assembly::Code wrap_and_turn_around(u64 tag) {
  using namespace assembly;
  const Code write_tag = sequence({set_wide(r3, tag), store(BPF_DW, r2, 0, r3), turn_around()});
  const Code tag_header =
      sequence({load(BPF_W, r2, r6, offsetof(__sk_buff, data)),
                load(BPF_W, r3, r6, offsetof(__sk_buff, data_end)), copy(r4, r2),
                add(r4, sizeof(tag)), unless(r4, BPF_JGT, r3, write_tag)});
  return sequence({set(r2, ETH_HLEN), set(r3, 0), call(BPF_FUNC_skb_change_head), set(r2, 0),
                   unless(r0, BPF_JNE, r2, tag_header), set(r0, TC_ACT_SHOT), return_r0()});
}

Result<Fd> load_egress_program(const assembly::Code& body) {
  using namespace assembly;
  return load_into_kernel(BPF_PROG_TYPE_SCHED_CLS, "xb_to_stack",
                          sequence({copy(r6, r1), body, set(r0, TC_ACT_UNSPEC), return_r0()}));
}

Result<> attach_by_tcx(u32 ifindex, Steering mode, StackHook& hook) {
  const Fd program =
      TRY(load_egress_program(mode == Steering::generic ? turn_around_in_two_passes()
                                                        : if_marked(kToStackMark, turn_around())));
  bpf_link_create_opts options{};
  clear_options(options);
  options.flags = kTcxFirst;
  const int link = bpf_link_create(program.get(), ifindex,
                                   static_cast<bpf_attach_type>(abi::kAttachTcxEgress), &options);
  hook.link = share(TRY(owned(link, "attach our egress program")));
  return {};
}

// Our place on a clsact qdisc, in libbpf's terms.
struct EgressFilter {
  explicit EgressFilter(u32 ifindex) {
    clear_options(hook);
    hook.ifindex = ifindex;
    hook.attach_point = BPF_TC_EGRESS;
    clear_options(options);
    options.handle = kFilterHandle;
    options.priority = 1;
  }

  bpf_tc_hook hook{};
  bpf_tc_opts options{};
};

// It takes the place of clsact, and would put our egress filter on the ingress without a word.
Result<bool> has_ingress_qdisc(const InterfaceRef& interface) {
  bool found = false;
  TRY(interface.network->request(NetlinkRequest(RTM_GETQDISC, NLM_F_DUMP, tcmsg{}),
                                 [&](const NetlinkMessage& qdisc) {
                                   found |= qdisc.fixed<tcmsg>().value_or(tcmsg{}).tcm_ifindex ==
                                                static_cast<int>(interface.index) &&
                                            qdisc.attributes<tcmsg>().string(TCA_KIND) == "ingress";
                                 }));
  return found;
}

Result<> attach_by_clsact(u32 ifindex, Steering mode, StackHook& hook) {
  if (mode == Steering::generic) randombytes_buf(&hook.return_tag, sizeof(hook.return_tag));
  const Fd program = TRY(load_egress_program(if_marked(
      kToStackMark, hook.return_tag != 0 ? wrap_and_turn_around(hook.return_tag) : turn_around())));

  EgressFilter filter(ifindex);
  hook.made_qdisc = bpf_tc_hook_create(&filter.hook) == 0;
  filter.options.prog_fd = program.get();
  filter.options.flags = BPF_TC_F_REPLACE;
  if (bpf_tc_attach(&filter.hook, &filter.options) < 0) {
    return fail_errno("XDP_PASS needs tcx, or a clsact qdisc with cls_bpf at egress priority 1");
  }
  hook.has_filter = true;
  return {};
}

Result<> attach_to_egress(const InterfaceRef& interface, Steering mode, StackHook& hook) {
  const NetworkNamespace& network = *interface.network;
  Result<> by_tcx = network.run_inside([&] { return attach_by_tcx(interface.index, mode, hook); });
  const bool lacks_tcx = !by_tcx && by_tcx.error().code == EINVAL;
  if (!lacks_tcx) return by_tcx;
  if (TRY(has_ingress_qdisc(interface))) {
    return fail(EOPNOTSUPP,
                "xdp-broker needs Linux 6.6 beside an ingress qdisc; replace that by clsact");
  }
  return network.run_inside([&] { return attach_by_clsact(interface.index, mode, hook); });
}

bool has_filters(const InterfaceRef& interface) {
  bool any = false;
  for (const u32 direction : {TC_H_MIN_INGRESS, TC_H_MIN_EGRESS}) {
    const tcmsg place{.tcm_ifindex = static_cast<int>(interface.index),
                      .tcm_parent = TC_H_MAKE(TC_H_CLSACT, direction)};
    (void)interface.network->request(NetlinkRequest(RTM_GETTFILTER, NLM_F_DUMP, place),
                                     [&](const NetlinkMessage& /*filter*/) { any = true; });
  }
  return any;
}

Result<> set_ipv4_setting(const InterfaceRef& interface, u32 setting, u32 value) {
  NetlinkRequest request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(interface.index)});
  const std::array nests{request.begin_nest(IFLA_AF_SPEC), request.begin_nest(AF_INET),
                         request.begin_nest(IFLA_INET_CONF)};
  request.put_value(setting, value);
  for (auto nest = nests.rbegin(); nest != nests.rend(); ++nest) request.end_nest(*nest);
  return interface.network->request(request);
}

Result<bool> is_ipv4_setting_on(const InterfaceRef& interface, u32 setting) {
  bool on = false;
  const ifinfomsg link{.ifi_index = static_cast<int>(interface.index)};
  TRY(interface.network->request(NetlinkRequest(RTM_GETLINK, 0, link), [&](const NetlinkMessage&
                                                                               reply) {
    const ByteView values =
        reply.attributes<ifinfomsg>().nested(IFLA_AF_SPEC).nested(AF_INET).payload(IFLA_INET_CONF);
    const size_t offset = std::min((setting - 1) * sizeof(u32), values.size());
    on = leading_value<u32>(values.subspan(offset)).value_or(0) != 0;
  }));
  return on;
}

// A looped packet normally keeps its route. Ours has lost it, and a new lookup would take the local
// addresses for martians.
Result<> accept_local_addresses(const InterfaceRef& interface, StackHook& hook) {
  for (const u32 setting : {IPV4_DEVCONF_ROUTE_LOCALNET, IPV4_DEVCONF_ACCEPT_LOCAL}) {
    if (TRY(is_ipv4_setting_on(interface, setting))) continue;
    TRY(set_ipv4_setting(interface, setting, 1));
    hook.enabled_settings.push_back(setting);
  }
  return {};
}

}  // namespace

Result<StackHook> StackHook::install(const InterfaceRef& interface, const Interface& details,
                                     Steering mode) {
  StackHook hook;
  ScopeGuard undo([&] { hook.remove(interface); });
  TRY(attach_to_egress(interface, mode, hook));
  if ((details.flags & IFF_LOOPBACK) != 0) TRY(accept_local_addresses(interface, hook));
  undo.dismiss();
  return hook;
}

// Failures mean that the interface has gone, and what we added with it.
void StackHook::remove(const InterfaceRef& interface) const {
  if (link) bpf_link_detach(link->get());
  for (const u32 setting : enabled_settings) (void)set_ipv4_setting(interface, setting, 0);
  if (!has_filter && !made_qdisc) return;
  (void)interface.network->run_inside([&]() -> Result<> {
    EgressFilter filter(interface.index);
    if (has_filter) bpf_tc_detach(&filter.hook, &filter.options);
    filter.hook.attach_point = static_cast<bpf_tc_attach_point>(BPF_TC_INGRESS | BPF_TC_EGRESS);
    if (made_qdisc && !has_filters(interface)) bpf_tc_hook_destroy(&filter.hook);
    return {};
  });
}

}  // namespace xb::broker
