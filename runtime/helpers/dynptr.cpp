#include "runtime/helpers/dynptr_access.hpp"
#include "runtime/helpers/helpers.hpp"
#include "runtime/helpers/xdp_packet.hpp"

namespace xb::runtime {

using XdpDynptr = DynptrAccess<XdpPacket>;

i64 xb_dynptr_from_mem(Execution*, void* data, u64 size, u64 flags, Dynptr* pointer) {
  *pointer = {};
  if (size > Dynptr::kMaxSize) return -E2BIG;
  if (flags != 0) return -EINVAL;
  *pointer = Dynptr::of_memory(data, size);
  return 0;
}

i64 xb_dynptr_from_xdp(Execution*, XdpFrame* frame, u64 flags, Dynptr* pointer) {
  *pointer = {};
  if (flags != 0) return -EINVAL;
  *pointer = {.target = frame, .size = frame_length(*frame), .kind = Dynptr::Kind::packet};
  return 0;
}

i64 xb_dynptr_read(Execution*, void* to, u64 size, const Dynptr* from, u64 offset, u64 flags) {
  return flags != 0 ? -EINVAL : XdpDynptr::read(*from, offset, to, size);
}

i64 xb_dynptr_write(Execution*, const Dynptr* to, u64 offset, const void* from, u64 size,
                    u64 flags) {
  return XdpDynptr::write(*to, offset, from, size, flags);
}

void* xb_dynptr_data(Execution*, const Dynptr* pointer, u64 offset, u64 size) {
  const bool direct = pointer->kind == Dynptr::Kind::memory && !pointer->read_only;
  if (pointer->target == nullptr || !direct || !covers(*pointer, offset, size)) return nullptr;
  return memory_at(*pointer, offset);
}

void* xb_dynptr_slice(Execution*, const Dynptr* pointer, u64 offset, void* buffer, u64 size) {
  return XdpDynptr::slice(*pointer, offset, buffer, size);
}

void* xb_dynptr_slice_rdwr(Execution*, const Dynptr* pointer, u64 offset, void* buffer, u64 size) {
  return XdpDynptr::writable_slice(*pointer, offset, buffer, size);
}

i64 xb_dynptr_copy(Execution*, const Dynptr* to, u64 to_offset, const Dynptr* from, u64 from_offset,
                   u64 size) {
  return XdpDynptr::copy(*to, to_offset, *from, from_offset, size);
}

i64 xb_dynptr_memset(Execution*, const Dynptr* pointer, u64 offset, u64 size, u32 value) {
  return XdpDynptr::fill(*pointer, offset, size, value);
}

i64 xb_dynptr_adjust(Execution*, Dynptr* pointer, u64 start, u64 end) {
  if (pointer->target == nullptr || start > end) return -EINVAL;
  if (end > pointer->size) return -ERANGE;
  pointer->offset += start;
  pointer->size = end - start;
  return 0;
}

i64 xb_dynptr_clone(Execution*, const Dynptr* pointer, Dynptr* clone) {
  *clone = *pointer;
  return pointer->target == nullptr ? -EINVAL : 0;
}

u64 xb_dynptr_is_null(Execution*, const Dynptr* pointer) {
  return pointer->target == nullptr ? 1 : 0;
}

u64 xb_dynptr_is_rdonly(Execution*, const Dynptr* pointer) { return pointer->read_only; }

i64 xb_dynptr_size(Execution*, const Dynptr* pointer) {
  return pointer->target == nullptr ? -EINVAL : i64{pointer->size};
}

}  // namespace xb::runtime
