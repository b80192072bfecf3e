#include "broker/ports/steering_hook.hpp"

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>

#include "broker/common/kernel_program.hpp"

namespace xb::broker {
namespace {

constexpr const char* kSteeringProgramName = "xb_steer";

// Passes a frame that StackHook has wrapped in a header that starts with the tag.
assembly::Code unwrap_returning_frame(u64 tag) {
  using namespace assembly;
  const Code unwrap =
      sequence({set(r2, ETH_HLEN), call(BPF_FUNC_xdp_adjust_head), set(r0, XDP_PASS), return_r0()});
  const Code check_tag =
      sequence({load(BPF_DW, r2, r2, 0), set_wide(r3, tag), unless(r2, BPF_JNE, r3, unwrap)});
  return sequence({load(BPF_W, r2, r1, offsetof(xdp_md, data)),
                   load(BPF_W, r3, r1, offsetof(xdp_md, data_end)), copy(r4, r2),
                   add(r4, sizeof(tag)), unless(r4, BPF_JGT, r3, check_tag)});
}

assembly::Code steer(int socket_map, const SteeringHook::Behaviour& behaviour) {
  using namespace assembly;
  return sequence(
      {behaviour.return_tag != 0 ? unwrap_returning_frame(behaviour.return_tag) : Code(),
       load(BPF_W, r2, r1, offsetof(xdp_md, rx_queue_index)), set_map(r1, socket_map),
       set(r3, behaviour.fail_open ? XDP_PASS : XDP_DROP), call(BPF_FUNC_redirect_map),
       return_r0()});
}

assembly::Code pass_all() {
  using namespace assembly;
  return sequence({set(r0, XDP_PASS), return_r0()});
}

Result<Fd> load_steering(const assembly::Code& code, bool has_frags) {
  return assembly::load_into_kernel(BPF_PROG_TYPE_XDP, kSteeringProgramName, code,
                                    has_frags ? BPF_F_XDP_HAS_FRAGS : 0);
}

// bpf() has no extended ACK, so we word the refusals that netlink clients would be told of.
Failure explain_refusal(int error, bool is_veth) {
  if (error == EBUSY || error == EEXIST) {
    return fail(error, "A program is attached in the kernel; remove it outside xdp-broker first");
  }
  if (is_veth && error == ERANGE) return fail(error, "veth: Peer MTU is too large to set XDP");
  if (is_veth && error == ENOSPC) {
    return fail(error, "veth: XDP expects number of rx queues not less than peer tx queues");
  }
  return fail(error, "The driver refuses XDP: {}", Error{error}.text());
}

Result<> link_to_hook(const InterfaceRef& interface, SteeringHook& hook) {
  const Fd program = TRY(load_steering(pass_all(), hook.has_frags));
  bpf_link_create_opts options{};
  clear_options(options);
  options.flags = hook.mode == Steering::native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
  return interface.network->run_inside([&]() -> Result<> {
    const int link = bpf_link_create(program.get(), interface.index, BPF_XDP, &options);
    if (link < 0) return explain_refusal(-link, hook.is_veth);
    hook.link = share(Fd(link));
    return {};
  });
}

}  // namespace

Result<SteeringHook> SteeringHook::install(const InterfaceRef& interface, const Interface& details,
                                           bool has_frags, bool any_mode) {
  SteeringHook hook{.has_frags = has_frags, .is_veth = details.kind == "veth"};
  hook.sockets =
      share(TRY(owned(bpf_map_create(BPF_MAP_TYPE_XSKMAP, "xb_sockets", sizeof(u32), sizeof(u32),
                                     std::max(details.rx_queues, 1U), nullptr),
                      "create the map of sockets")));
  const Result<> native = link_to_hook(interface, hook);
  if (native) return hook;
  const int error = native.error().code;
  const bool taken = error == EBUSY || error == EEXIST;
  if (taken || (error != EOPNOTSUPP && !any_mode)) return fail(native.error());

  hook.mode = Steering::generic;
  hook.has_frags = true;
  TRY(link_to_hook(interface, hook));
  return hook;
}

Result<> SteeringHook::engage(const Behaviour& behaviour) {
  const Fd program = TRY(load_steering(steer(sockets->get(), behaviour), behaviour.has_frags));
  const int updated = bpf_link_update(link->get(), program.get(), nullptr);
  if (updated < 0) return explain_refusal(-updated, is_veth);
  has_frags = behaviour.has_frags;
  return {};
}

Result<> SteeringHook::add_socket(u32 queue, int socket) const {
  TRY(checked(bpf_map_update_elem(sockets->get(), &queue, &socket, BPF_ANY), "steer to a socket"));
  return {};
}

void SteeringHook::remove() const {
  if (link) bpf_link_detach(link->get());
}

bool may_be_steering_program(u32 kernel_program_id) {
  const Fd program(bpf_prog_get_fd_by_id(kernel_program_id));
  if (!program) return errno == ENOENT;
  bpf_prog_info info{};
  u32 size = sizeof(info);
  return bpf_obj_get_info_by_fd(program.get(), &info, &size) == 0 &&
         std::string_view(info.name).starts_with(kSteeringProgramName);
}

}  // namespace xb::broker
