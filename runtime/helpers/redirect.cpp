#include "runtime/maps/redirect.hpp"

#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {

u64 xb_redirect(Execution* execution, u32 ifindex, u64 flags) {
  if (flags != 0) return XDP_ABORTED;
  execution->redirect = {.kind = Redirect::Kind::interface, .target = ifindex};
  return XDP_REDIRECT;
}

u64 xb_redirect_map(Execution* execution, MapArgument map, u64 key, u64 flags) {
  // The low bits of the flags are the verdict for a missing entry.
  constexpr u64 kFallbackMask = XDP_DROP | XDP_PASS | XDP_TX;
  const bool holds_devices =
      map->shape.type == BPF_MAP_TYPE_DEVMAP || map->shape.type == BPF_MAP_TYPE_DEVMAP_HASH;
  const u64 known_flags = holds_devices ? BPF_F_BROADCAST | BPF_F_EXCLUDE_INGRESS : 0;
  if ((flags & ~(kFallbackMask | known_flags)) != 0) return XDP_ABORTED;

  if ((flags & BPF_F_BROADCAST) != 0) {
    execution->redirect = {
        .kind = Redirect::Kind::broadcast, .flags = static_cast<u32>(flags), .map = map};
    return XDP_REDIRECT;
  }
  const RedirectEntry entry = find_redirect_entry(*map, static_cast<u32>(key));
  if (entry.target == 0) {
    execution->redirect.kind = Redirect::Kind::none;
    return flags & kFallbackMask;
  }
  execution->redirect = {.kind = Redirect::Kind::map_entry,
                         .target = holds_devices ? entry.target : static_cast<u32>(key),
                         .program_id = entry.program_id,
                         .network = entry.network,
                         .map = map};
  return XDP_REDIRECT;
}

}  // namespace xb::runtime
