#include "broker/ports/steering_hook.hpp"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "broker/ports/receivers.hpp"

namespace xb::broker {
namespace {

constexpr const char* kSteeringProgramName = "xb_steer";
constexpr u32 kBoundToDevice = 1U << 6;  // BPF_F_XDP_DEV_BOUND_ONLY

// From Linux 6.8, and for a program that is bound to its device. Negative if there is none.
i32 vlan_tag_kfunc() {
  static const i32 kId = [] {
    // The kernel's interpreter calls no kfuncs.
    if (read_file("/proc/sys/net/core/bpf_jit_enable") == "0\n") return -EOPNOTSUPP;
    const std::unique_ptr<btf, decltype(&btf__free)> types(btf__load_vmlinux_btf(), btf__free);
    return types
               ? btf__find_by_name_kind(types.get(), "bpf_xdp_metadata_rx_vlan_tag", BTF_KIND_FUNC)
               : -ENOENT;
  }();
  return kId;
}

// r6 holds the context.
assembly::Code add_tag_prefix(bool reads_tags) {
  using namespace assembly;
  using protocol::TagPrefix;
  constexpr i16 kSize = sizeof(TagPrefix);
  constexpr i16 kType = -4;
  constexpr i16 kControl = -2;
  // The kfunc gives the tag's second half in the host's byte order.
  const Code read_tag = sequence({set(r2, 0), store(BPF_W, r10, kType, r2), copy(r1, r6),
                                  copy(r2, r10), add(r2, kType), copy(r3, r10), add(r3, kControl),
                                  call_kfunc(vlan_tag_kfunc()), load(BPF_H, r2, r10, kControl),
                                  instruction(BPF_ALU | BPF_END | BPF_TO_BE, r2, 0, 0, 16),
                                  store(BPF_H, r10, kControl, r2), load(BPF_W, r7, r10, kType)});
  // With the frame in r2, and the mark in r3.
  const auto with_frame = [](const Code& body) {
    return sequence({load(BPF_W, r2, r6, offsetof(xdp_md, data)),
                     load(BPF_W, r5, r6, offsetof(xdp_md, data_end)), copy(r4, r2), add(r4, kSize),
                     set(r3, TagPrefix::kMark), unless(r4, BPF_JGT, r5, body)});
  };
  const Code prepend =
      sequence({copy(r1, r6), set(r2, -kSize), call(BPF_FUNC_xdp_adjust_head), set(r2, 0),
                unless(r0, BPF_JEQ, r2, sequence({set(r0, XDP_DROP), return_r0()})),
                with_frame(sequence({store(BPF_W, r2, offsetof(TagPrefix, mark), r3),
                                     store(BPF_W, r2, offsetof(TagPrefix, tag), r7)}))});
  return sequence(
      {reads_tags ? read_tag : set(r7, 0), copy(r8, r7),
       with_frame(sequence({load(BPF_W, r4, r2, 0), unless(r4, BPF_JNE, r3, set(r8, 1))})),
       set(r2, 0), unless(r8, BPF_JEQ, r2, prepend)});
}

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

// Leaves the position of the frame's socket in r2. r6 holds the context.
assembly::Code find_position(const SteeringHook& hook) {
  using namespace assembly;
  Code queue = load(BPF_W, r2, r6, offsetof(xdp_md, rx_queue_index));
  if (!hook.has_slaves) return queue;
  constexpr i16 kKey = -static_cast<i16>(sizeof(u32));
  // The verifier sees a check for null only in a comparison with a constant.
  const Code drop = sequence({set(r0, XDP_DROP), return_r0()});
  return sequence({load(BPF_W, r2, r6, offsetof(xdp_md, ingress_ifindex)),
                   store(BPF_W, r10, kKey, r2), copy(r2, r10), add(r2, kKey),
                   set_map(r1, hook.first_positions->get()), call(BPF_FUNC_map_lookup_elem),
                   instruction(BPF_JMP | BPF_JNE, r0, 0, std::ssize(drop), 0), drop, queue,
                   load(BPF_W, r3, r0, 0), add(r2, r3)});
}

// `engaged` is the switch, or -1 for a program that steers from the start.
Result<Fd> load_steering(const SteeringHook& hook, const InterfaceRef& interface,
                         const Interface& details, const SteeringHook::Parts& parts, int engaged) {
  using namespace assembly;
  const Code pass = sequence({set(r0, XDP_PASS), return_r0()});
  const Code pass_until_engaged = sequence({set_map_value(r2, engaged), load(BPF_W, r2, r2, 0),
                                            set(r3, 0), unless(r2, BPF_JNE, r3, pass)});
  const bool unwraps = hook.mode == Steering::generic && parts.return_tag != 0;
  const bool prefixes = hook.adds_tag_prefixes(details);
  const bool reads_tags = prefixes && vlan_tag_kfunc() > 0;
  const Code fail_open = TRY(parts.lifeline.when_failing_open(pass));
  const Code code =
      sequence({copy(r6, r1), unwraps ? unwrap_returning_frame(parts.return_tag) : Code(),
                engaged >= 0 ? pass_until_engaged : Code(), fail_open,
                prefixes ? add_tag_prefix(reads_tags) : Code(), find_position(hook),
                set_map(r1, hook.sockets->get()), set(r3, XDP_DROP), call(BPF_FUNC_redirect_map),
                return_r0()});
  const u32 flags = (hook.has_frags ? BPF_F_XDP_HAS_FRAGS : 0) | (reads_tags ? kBoundToDevice : 0);
  Fd program;
  TRY(interface.network->run_inside([&]() -> Result<> {
    program = TRY(load_into_kernel(BPF_PROG_TYPE_XDP, kSteeringProgramName, code, flags,
                                   reads_tags ? interface.index : 0));
    return {};
  }));
  return program;
}

Result<Fd> create_map(bpf_map_type type, const char* name, u32 entries) {
  return owned(bpf_map_create(type, name, sizeof(u32), sizeof(u32), entries, nullptr),
               "create a map for our steering program");
}

Result<> create_socket_maps(SteeringHook& hook, const Interface& details) {
  const u32 positions =
      hook.has_slaves ? SteeringHook::kMaxSlaveQueues : std::max(details.rx_queues, 1U);
  hook.sockets = share(TRY(create_map(BPF_MAP_TYPE_XSKMAP, "xb_sockets", positions)));
  hook.first_positions =
      hook.has_slaves ? share(TRY(create_map(BPF_MAP_TYPE_HASH, "xb_slaves", positions))) : nullptr;
  return {};
}

// bpf() has no extended ACK. Netlink refuses alike, and says why.
Failure explain_refusal(int error, const InterfaceRef& interface, const Interface& details,
                        const Fd& program, u32 mode_flag) {
  if (details.kernel_program_id != 0 && (error == EBUSY || error == EEXIST)) {
    return fail(error, "A program is attached in the kernel; remove it outside xdp-broker first");
  }
  const Result<> again =
      set_kernel_xdp(interface, program.get(), mode_flag | XDP_FLAGS_UPDATE_IF_NOEXIST);
  if (again) (void)set_kernel_xdp(interface, -1, mode_flag);
  if (!again && again.error().code == error && !again.error().why.empty())
    return fail(again.error());
  return fail(error, "The driver refuses XDP: {}", Error{error}.text());
}

// Drivers give the same errno for a setting that is in the way, such as LRO or the MTU.
bool says_driver_lacks_xdp(const Error& refusal) {
  return refusal.code == EOPNOTSUPP && refusal.why.find("in native mode") != std::string::npos;
}

Result<SharedFd> link_to_hook(const InterfaceRef& interface, const Interface& details,
                              Steering mode, const Fd& program) {
  bpf_link_create_opts options{};
  clear_options(options);
  options.flags = mode == Steering::native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
  int link = -1;
  TRY(interface.network->run_inside([&]() -> Result<> {
    link = bpf_link_create(program.get(), interface.index, BPF_XDP, &options);
    return {};
  }));
  if (link < 0) return explain_refusal(-link, interface, details, program, options.flags);
  return share(Fd(link));
}

}  // namespace

Result<Fd> SteeringHook::install(const InterfaceRef& interface, const Interface& details,
                                 const Parts& parts, bool any_mode) {
  Fd engaged = TRY(create_map(BPF_MAP_TYPE_ARRAY, "xb_engaged", 1));
  const auto take_hook = [&](Steering wanted) -> Result<> {
    mode = wanted;
    has_slaves = mode == Steering::native && runs_xdp_on_slaves(*interface.network, details);
    TRY(create_socket_maps(*this, details));
    link = TRY(link_to_hook(interface, details, mode,
                            TRY(load_steering(*this, interface, details, parts, engaged.get()))));
    return {};
  };
  const Result<> native = take_hook(Steering::native);
  if (native) return engaged;
  const int error = native.error().code;
  const bool taken = error == EBUSY || error == EEXIST;
  if (taken || (!says_driver_lacks_xdp(native.error()) && !any_mode)) return fail(native.error());

  has_frags = true;
  TRY(take_hook(Steering::generic));
  log::info("{}: falls back to generic mode: {}", details.name, native.error().text());
  return engaged;
}

Result<> SteeringHook::engage(const Fd& engaged) {
  const u32 key = 0;
  const u32 on = 1;
  TRY(checked(bpf_map_update_elem(engaged.get(), &key, &on, BPF_ANY), "start steering"));
  return {};
}

Result<> SteeringHook::replace_program(const InterfaceRef& interface, const Interface& details,
                                       const Parts& parts, bool with_frags) {
  SteeringHook next = *this;
  next.has_frags = with_frags;
  if (!has_its_maps()) TRY(create_socket_maps(next, details));
  const int updated = bpf_link_update(
      link->get(), TRY(load_steering(next, interface, details, parts, -1)).get(), nullptr);
  // An update has no extended ACK, and netlink cannot be asked beside our link.
  if (updated == -ERANGE && details.kind == "veth") {
    return fail(ERANGE, "veth: Peer MTU is too large to set XDP");
  }
  if (updated < 0) return fail(-updated, "The driver refuses XDP: {}", Error{-updated}.text());
  *this = next;
  return {};
}

Result<> SteeringHook::add_socket(u32 position, const protocol::XskBinding& binding,
                                  int socket) const {
  TRY(checked(bpf_map_update_elem(sockets->get(), &position, &socket, BPF_ANY),
              "steer to a socket"));
  if (!has_slaves || binding.queue != 0) return {};
  TRY(checked(bpf_map_update_elem(first_positions->get(), &binding.ifindex, &position, BPF_ANY),
              "steer a slave"));
  return {};
}

void SteeringHook::remove_socket(u32 position, const protocol::XskBinding& binding) const {
  if (sockets) bpf_map_delete_elem(sockets->get(), &position);
  if (first_positions) bpf_map_delete_elem(first_positions->get(), &binding.ifindex);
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

Result<> set_kernel_xdp(const InterfaceRef& interface, int program, u32 flags) {
  NetlinkRequest request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(interface.index)});
  const size_t xdp = request.begin_nest(IFLA_XDP);
  request.put_value(IFLA_XDP_FD, program);
  request.put_value(IFLA_XDP_FLAGS, flags);
  request.end_nest(xdp);
  return interface.network->request(request);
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
