#include <linux/filter.h>

#include <optional>

#include "runtime/helpers/dynptr_access.hpp"
#include "runtime/helpers/skb/helpers.hpp"
#include "runtime/helpers/skb/packet.hpp"

namespace xb::runtime {
namespace {

using SkbDynptr = DynptrAccess<SkbPacket>;

// As in classic BPF, two ranges of negative offsets count from a header.
std::optional<i64> absolute_address(const SkbFrame& skb, i32 offset) {
  if (offset >= 0) return i64{skb.md.data} + offset;
  if (offset >= SKF_NET_OFF) return i64{skb.network_header} + offset - SKF_NET_OFF;
  if (offset >= SKF_LL_OFF) return i64{skb.mac_header} + offset - SKF_LL_OFF;
  return std::nullopt;
}

bool may_write_packets(u32 program_type) {
  return program_type == BPF_PROG_TYPE_SCHED_CLS || program_type == BPF_PROG_TYPE_SCHED_ACT ||
         program_type == BPF_PROG_TYPE_LWT_XMIT;
}

}  // namespace

i64 xb_skb_load_absolute(Execution*, const SkbFrame* skb, i32 offset, u32 size) {
  const std::optional<i64> address = absolute_address(*skb, offset);
  if (!address || *address + size > i64{skb->md.data} + skb->md.len) return -EFAULT;
  i64 value = 0;
  for (u32 i = 0; i < size; ++i) value = value << 8 | frame_pointer(*address)[i];
  return value;
}

i64 xb_skb_load_bytes(Execution*, const SkbFrame* skb, u32 offset, void* to, u32 size) {
  return SkbPacket::load(*skb, offset, to, size);
}

i64 xb_skb_load_bytes_relative(Execution*, const SkbFrame* skb, u32 offset, void* to, u32 size,
                               u32 start) {
  const u64 header = start == BPF_HDR_START_MAC ? skb->mac_header : skb->network_header;
  if (start > BPF_HDR_START_NET || offset > 0xffff || header + offset + size > skb->md.data_end) {
    std::memset(to, 0, size);
    return -EFAULT;
  }
  std::memmove(to, frame_pointer(header + offset), size);
  return 0;
}

i64 xb_skb_store_bytes(Execution*, SkbFrame* skb, u32 offset, const void* from, u32 size,
                       u64 flags) {
  return SkbPacket::store(*skb, offset, from, size, flags);
}

i64 xb_skb_pull_data(Execution*, SkbFrame* skb, u32 length) {
  return SkbPacket::pull(*skb, 0, length) != nullptr ? 0 : -ENOMEM;
}

i64 xb_dynptr_from_skb(Execution*, SkbFrame* skb, u64 flags, Dynptr* pointer) {
  *pointer = {};
  if (flags != 0) return -EINVAL;
  *pointer = {.target = skb,
              .size = skb->md.len,
              .kind = Dynptr::Kind::packet,
              .read_only = may_write_packets(skb->program_type) ? 0U : 1U};
  return 0;
}

i64 xb_skb_dynptr_read(Execution*, void* to, u64 size, const Dynptr* from, u64 offset, u64 flags) {
  return flags != 0 ? -EINVAL : SkbDynptr::read(*from, offset, to, size);
}

i64 xb_skb_dynptr_write(Execution*, const Dynptr* to, u64 offset, const void* from, u64 size,
                        u64 flags) {
  return SkbDynptr::write(*to, offset, from, size, flags);
}

void* xb_skb_dynptr_slice(Execution*, const Dynptr* pointer, u64 offset, void* buffer, u64 size) {
  return SkbDynptr::slice(*pointer, offset, buffer, size);
}

void* xb_skb_dynptr_slice_rdwr(Execution*, const Dynptr* pointer, u64 offset, void* buffer,
                               u64 size) {
  return SkbDynptr::writable_slice(*pointer, offset, buffer, size);
}

i64 xb_skb_dynptr_copy(Execution*, const Dynptr* to, u64 to_offset, const Dynptr* from,
                       u64 from_offset, u64 size) {
  return SkbDynptr::copy(*to, to_offset, *from, from_offset, size);
}

i64 xb_skb_dynptr_memset(Execution*, const Dynptr* pointer, u64 offset, u64 size, u32 value) {
  return SkbDynptr::fill(*pointer, offset, size, value);
}

}  // namespace xb::runtime
