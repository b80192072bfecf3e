#include <cerrno>
#include <optional>

#include "runtime/helpers/checksum.hpp"
#include "runtime/helpers/skb/helpers.hpp"
#include "runtime/helpers/skb/packet.hpp"

namespace xb::runtime {
namespace {

constexpr u64 kPseudoHeaderIsIpv6 = 1U << 7;

u8* find_checksum_field(SkbFrame& skb, u32 offset) {
  if (offset > 0xffff || offset % 2 != 0) return nullptr;
  return SkbPacket::pull(skb, offset, sizeof(u16));
}

// What replacing a field of the size in `flags` adds to a sum. For size 0, `to` is that already.
std::optional<u32> replacement_term(u64 from, u64 to, u64 flags) {
  switch (flags & BPF_F_HDR_FIELD_MASK) {
    case 0:
      return from == 0 ? std::optional<u32>(to) : std::nullopt;
    case sizeof(u16):
      return checksum::add(static_cast<u16>(to), static_cast<u16>(~from));
    case sizeof(u32):
      return checksum::subtract(to, from);
    default:
      return std::nullopt;
  }
}

u16 field_after(const u8* field, u32 term) {
  const u16 sum = ~checksum::word_at<u16>(field);
  return ~checksum::fold(checksum::add(sum, term));
}

}  // namespace

i64 xb_l3_csum_replace(Execution*, SkbFrame* skb, u32 offset, u64 from, u64 to, u64 flags) {
  if ((flags & ~u64{BPF_F_HDR_FIELD_MASK}) != 0) return -EINVAL;
  u8* field = find_checksum_field(*skb, offset);
  if (field == nullptr) return -EFAULT;
  const std::optional<u32> term = replacement_term(from, to, flags);
  if (!term) return -EINVAL;
  const u16 updated = field_after(field, *term);
  std::memcpy(field, &updated, sizeof(updated));
  return 0;
}

i64 xb_l4_csum_replace(Execution*, SkbFrame* skb, u32 offset, u64 from, u64 to, u64 flags) {
  constexpr u64 kKnownFlags = u64{BPF_F_HDR_FIELD_MASK} | BPF_F_PSEUDO_HDR | BPF_F_MARK_MANGLED_0 |
                              BPF_F_MARK_ENFORCE | kPseudoHeaderIsIpv6;
  if ((flags & ~kKnownFlags) != 0) return -EINVAL;
  u8* field = find_checksum_field(*skb, offset);
  if (field == nullptr) return -EFAULT;
  // In UDP a zero means that there is no checksum.
  const bool zero_is_absent = (flags & BPF_F_MARK_MANGLED_0) != 0;
  const bool absent = zero_is_absent && checksum::word_at<u16>(field) == 0;
  if (absent && (flags & BPF_F_MARK_ENFORCE) == 0) return 0;
  const std::optional<u32> term = replacement_term(from, to, flags);
  if (!term) return -EINVAL;

  u16 updated = field_after(field, *term);
  if (zero_is_absent && updated == 0) updated = 0xffff;
  std::memcpy(field, &updated, sizeof(updated));
  // An IPv4 address is in two checksums, which both cancel it: the packet's sum loses it once.
  const bool ipv6 = (flags & kPseudoHeaderIsIpv6) != 0 && (flags & BPF_F_HDR_FIELD_MASK) == 0;
  if ((flags & BPF_F_PSEUDO_HDR) != 0 && !ipv6) {
    skb->checksum = checksum::subtract(skb->checksum, *term);
  }
  return 0;
}

i64 xb_csum_update(Execution*, SkbFrame* skb, u32 term) {
  if (!skb->has_checksum) return -abi::kENOTSUPP;
  skb->checksum = checksum::add(skb->checksum, term);
  return skb->checksum;
}

}  // namespace xb::runtime
