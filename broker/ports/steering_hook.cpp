#include "broker/ports/steering_hook.hpp"

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>

#include "base/log.hpp"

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

// `engaged` is the switch, or -1 for a program that steers from the start.
Result<Fd> load_steering(const SteeringHook& hook, const SteeringHook::Parts& parts, int engaged) {
  using namespace assembly;
  const Code pass = sequence({set(r0, XDP_PASS), return_r0()});
  const Code pass_until_engaged = sequence({set_map_value(r2, engaged), load(BPF_W, r2, r2, 0),
                                            set(r3, 0), unless(r2, BPF_JNE, r3, pass)});
  const bool unwraps = hook.mode == Steering::generic && parts.return_tag != 0;
  const Code code = sequence(
      {copy(r6, r1), unwraps ? unwrap_returning_frame(parts.return_tag) : Code(),
       engaged >= 0 ? pass_until_engaged : Code(), TRY(parts.lifeline.when_failing_open(pass)),
       load(BPF_W, r2, r6, offsetof(xdp_md, rx_queue_index)), set_map(r1, hook.sockets->get()),
       set(r3, XDP_DROP), call(BPF_FUNC_redirect_map), return_r0()});
  return load_into_kernel(BPF_PROG_TYPE_XDP, kSteeringProgramName, code,
                          hook.has_frags ? BPF_F_XDP_HAS_FRAGS : 0);
}

Result<Fd> create_map(bpf_map_type type, const char* name, u32 entries) {
  return owned(bpf_map_create(type, name, sizeof(u32), sizeof(u32), entries, nullptr),
               "create a map for our steering program");
}

Result<SharedFd> create_socket_map(const Interface& details) {
  return share(TRY(create_map(BPF_MAP_TYPE_XSKMAP, "xb_sockets", std::max(details.rx_queues, 1U))));
}

// bpf() has no extended ACK, so we word the refusals that netlink clients would be told of.
Failure explain_refusal(int error, const Interface& details) {
  const bool is_veth = details.kind == "veth";
  if (error == EBUSY || error == EEXIST) {
    return fail(error, "A program is attached in the kernel; remove it outside xdp-broker first");
  }
  if (is_veth && error == ERANGE) return fail(error, "veth: Peer MTU is too large to set XDP");
  if (is_veth && error == ENOSPC) {
    return fail(error, "veth: XDP expects number of rx queues not less than peer tx queues");
  }
  return fail(error, "The driver refuses XDP: {}", Error{error}.text());
}

Result<SharedFd> link_to_hook(const InterfaceRef& interface, const Interface& details,
                              Steering mode, const Fd& program) {
  bpf_link_create_opts options{};
  clear_options(options);
  options.flags = mode == Steering::native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
  int link = -1;
  TRY(interface.network->run_inside([&]() -> Result<> {
    link = bpf_link_create(program.get(), interface.index, BPF_XDP, &options);
    return link < 0 ? explain_refusal(-link, details) : Result<>();
  }));
  return share(Fd(link));
}

}  // namespace

Result<Fd> SteeringHook::install(const InterfaceRef& interface, const Interface& details,
                                 const Parts& parts, bool any_mode) {
  sockets = TRY(create_socket_map(details));
  Fd engaged = TRY(create_map(BPF_MAP_TYPE_ARRAY, "xb_engaged", 1));
  const auto take_hook = [&](Steering wanted) -> Result<> {
    mode = wanted;
    link = TRY(
        link_to_hook(interface, details, mode, TRY(load_steering(*this, parts, engaged.get()))));
    return {};
  };
  const Result<> native = take_hook(Steering::native);
  if (native) return engaged;
  const int error = native.error().code;
  const bool taken = error == EBUSY || error == EEXIST;
  if (taken || (error != EOPNOTSUPP && !any_mode)) return fail(native.error());

  has_frags = true;
  TRY(take_hook(Steering::generic));
  return engaged;
}

Result<> SteeringHook::engage(const Fd& engaged) {
  const u32 key = 0;
  const u32 on = 1;
  TRY(checked(bpf_map_update_elem(engaged.get(), &key, &on, BPF_ANY), "start steering"));
  return {};
}

Result<> SteeringHook::replace_program(const Interface& details, const Parts& parts,
                                       bool with_frags) {
  SteeringHook next = *this;
  next.has_frags = with_frags;
  if (!next.sockets) next.sockets = TRY(create_socket_map(details));
  const int updated =
      bpf_link_update(link->get(), TRY(load_steering(next, parts, -1)).get(), nullptr);
  if (updated < 0) return explain_refusal(-updated, details);
  *this = next;
  return {};
}

Result<> SteeringHook::add_socket(u32 queue, int socket) const {
  TRY(checked(bpf_map_update_elem(sockets->get(), &queue, &socket, BPF_ANY), "steer to a socket"));
  return {};
}

void SteeringHook::remove_socket(u32 queue) const {
  if (sockets) bpf_map_delete_elem(sockets->get(), &queue);
}

Result<SteeringHook::Place> SteeringHook::place() const {
  bpf_link_info info;
  std::memset(&info, 0, sizeof(info));
  u32 size = sizeof(info);
  TRY(checked(bpf_obj_get_info_by_fd(link->get(), &info, &size), "examine our steering link"));
  return Place{.ifindex = info.xdp.ifindex, .program_id = info.prog_id};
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
