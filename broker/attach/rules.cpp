#include "broker/attach/rules.hpp"

#include <linux/bpf.h>
#include <net/if.h>

#include <bit>

namespace xb::broker {
namespace {

// We serve any hardware as if its driver had XDP. Virtual devices answer as the kernel's do.
bool has_native_xdp(const Interface& interface) {
  if (interface.kind.empty()) return (interface.flags & IFF_LOOPBACK) == 0;
  return interface.kind == "veth" || interface.kind == "tun" || interface.kind == "bond";
}

Result<> check_flags(const XdpChange& change) {
  if (change.by_link && (change.flags & ~XDP_FLAGS_MODES) != 0) {
    return fail(EINVAL, "Invalid XDP flags for BPF link attachment");
  }
  if (std::popcount(change.flags & XDP_FLAGS_MODES) > 1) {
    return fail(EINVAL, "Only one XDP mode flag can be set");
  }
  return {};
}

// `present` is what the interface runs in the mode that the change is about.
Result<> check_replacement(const XdpState& present, const XdpChange& change) {
  if (present.link_id != 0) return fail(EBUSY, "Can't replace active BPF XDP link");
  if (change.by_link && present.program_id != 0) {
    return fail(EBUSY, "Can't replace active XDP program with BPF link");
  }
  if ((change.flags & XDP_FLAGS_REPLACE) != 0 && present.program_id != change.expected_program_id) {
    return fail(EEXIST, "Active program does not match expected");
  }
  if ((change.flags & XDP_FLAGS_UPDATE_IF_NOEXIST) != 0 && change.program_id != 0 &&
      present.program_id != 0) {
    return fail(EBUSY, "XDP program already attached");
  }
  return {};
}

Result<> check_attach_type(u32 expected_attach_type) {
  if (expected_attach_type == BPF_XDP_DEVMAP) {
    return fail(EINVAL, "BPF_XDP_DEVMAP programs can not be attached to a device");
  }
  if (expected_attach_type == BPF_XDP_CPUMAP) {
    return fail(EINVAL, "BPF_XDP_CPUMAP programs can not be attached to a device");
  }
  return {};
}

}  // namespace

const char* name_of(XdpMode mode) {
  if (mode == XdpMode::offload) return "xdpoffload";
  return mode == XdpMode::native ? "xdpdrv" : "xdpgeneric";
}

XdpMode mode_for(const Interface& interface, u32 flags) {
  if ((flags & XDP_FLAGS_HW_MODE) != 0) return XdpMode::offload;
  if ((flags & XDP_FLAGS_DRV_MODE) != 0) return XdpMode::native;
  if ((flags & XDP_FLAGS_SKB_MODE) != 0) return XdpMode::generic;
  return has_native_xdp(interface) ? XdpMode::native : XdpMode::generic;
}

Result<> check_change(const Interface& interface, const std::optional<XdpState>& current,
                      const XdpChange& change) {
  TRY(check_flags(change));
  const XdpMode mode = mode_for(interface, change.flags);
  TRY(check_replacement(current && current->mode == mode ? *current : XdpState{}, change));
  if (change.program_id == 0) return {};

  if (mode != XdpMode::generic && !has_native_xdp(interface)) {
    return fail(EOPNOTSUPP, "Underlying driver does not support XDP in native mode");
  }
  if (mode != XdpMode::offload && current && current->mode != mode) {
    return fail(EEXIST, "Native and generic XDP can't be active at the same time");
  }
  TRY(check_attach_type(change.expected_attach_type));
  if (mode == XdpMode::offload) return fail(EINVAL, "xdp-broker does not offload programs");
  return {};
}

}  // namespace xb::broker
