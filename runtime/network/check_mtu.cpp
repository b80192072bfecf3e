#include <linux/if_ether.h>

#include <optional>

#include "runtime/network/helpers.hpp"
#include "runtime/network/lookup.hpp"

namespace xb::runtime {
namespace {

struct LinkLimit {
  u32 mtu = 0;
  u32 header_size = ETH_HLEN;
};

// Interface 0 is the frame's own.
std::optional<LinkLimit> limit_of(const Network* network, u32 interface, u32 own_mtu) {
  if (interface == 0) return LinkLimit{own_mtu};
  const auto* entry = network != nullptr ? fib::find_interface(*network, interface) : nullptr;
  if (entry == nullptr) return std::nullopt;
  return LinkLimit{entry->mtu, entry->header_size};
}

// A length that the program gives counts from the network header, and stands for the frame's.
bool fits_link(const LinkLimit& limit, u32 given_length, u32 frame_length, i32 growth) {
  const u32 length = given_length != 0 ? given_length + limit.header_size : frame_length;
  return static_cast<i32>(length + growth) <= static_cast<i32>(limit.mtu + limit.header_size);
}

}  // namespace

i64 xb_check_mtu(Execution* /*execution*/, const XdpFrame* frame, u32 interface, u32* mtu_or_length,
                 i32 growth, u64 flags) {
  if (flags != 0) return -EINVAL;
  const auto limit = limit_of(frame->network, interface, frame->mtu);
  if (!limit) return -ENODEV;
  const bool fits = fits_link(*limit, *mtu_or_length, frame->md.data_end - frame->md.data, growth);
  *mtu_or_length = limit->mtu;
  return fits ? BPF_MTU_CHK_RET_SUCCESS : BPF_MTU_CHK_RET_FRAG_NEEDED;
}

i64 xb_skb_check_mtu(Execution* /*execution*/, const SkbFrame* frame, u32 interface,
                     u32* mtu_or_length, i32 growth, u64 flags) {
  const bool checks_segments = flags == BPF_MTU_CHK_SEGS;
  if (checks_segments ? growth != 0 || *mtu_or_length != 0 : flags != 0) return -EINVAL;
  const auto limit = limit_of(frame->network, interface, frame->mtu);
  if (!limit) return -ENODEV;
  const bool fits = fits_link(*limit, *mtu_or_length, frame->md.len, growth);
  const bool will_be_segmented = frame->md.gso_size != 0;
  // A test run's packet has no transport header to measure its segments by.
  if (!fits && will_be_segmented && checks_segments) return -EINVAL;
  *mtu_or_length = limit->mtu;
  return fits || will_be_segmented ? BPF_MTU_CHK_RET_SUCCESS : BPF_MTU_CHK_RET_FRAG_NEEDED;
}

}  // namespace xb::runtime
