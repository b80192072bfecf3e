#pragma once

#include <cerrno>
#include <cstring>

#include "runtime/helpers/dynptr.hpp"
#include "runtime/inline.hpp"

namespace xb::runtime {

XB_INLINE bool covers(const Dynptr& pointer, u64 offset, u64 size) {
  return size <= pointer.size && offset <= pointer.size - size;
}

XB_INLINE u8* memory_at(const Dynptr& pointer, u64 offset) {
  return static_cast<u8*>(pointer.target) + pointer.offset + offset;
}

// Reads and writes through a dynptr. A program meets packets of one kind only, and `Packet` has
// their `slice`, `load` and `store`.
template <typename Packet>
class DynptrAccess {
 public:
  XB_INLINE static i64 read(const Dynptr& from, u64 offset, void* to, u64 size) {
    if (from.target == nullptr) return -EINVAL;
    if (!covers(from, offset, size)) return -E2BIG;
    if (is_packet(from)) return Packet::load(frame(from), from.offset + offset, to, size);
    std::memmove(to, memory_at(from, offset), size);
    return 0;
  }

  XB_INLINE static i64 write(const Dynptr& to, u64 offset, const void* from, u64 size, u64 flags) {
    if (to.target == nullptr || to.read_only) return -EINVAL;
    if (!covers(to, offset, size)) return -E2BIG;
    if (is_packet(to)) return Packet::store(frame(to), to.offset + offset, from, size, flags);
    if (flags != 0) return -EINVAL;
    std::memmove(memory_at(to, offset), from, size);
    return 0;
  }

  // The range where it lies; or, if it lies in pieces, a copy in `buffer`; or null.
  XB_INLINE static void* slice(const Dynptr& pointer, u64 offset, void* buffer, u64 size) {
    if (pointer.target == nullptr || !covers(pointer, offset, size)) return nullptr;
    if (!is_packet(pointer)) return memory_at(pointer, offset);
    return Packet::slice(frame(pointer), pointer.offset + offset, buffer, size);
  }

  XB_INLINE static void* writable_slice(const Dynptr& pointer, u64 offset, void* buffer, u64 size) {
    return pointer.read_only ? nullptr : slice(pointer, offset, buffer, size);
  }

  XB_INLINE static i64 copy(const Dynptr& to, u64 to_offset, const Dynptr& from, u64 from_offset,
                            u64 size) {
    if (const void* source = slice(from, from_offset, nullptr, size)) {
      return write(to, to_offset, source, size, 0);
    }
    if (void* target = writable_slice(to, to_offset, nullptr, size)) {
      return read(from, from_offset, target, size);
    }
    if (!covers(to, to_offset, size) || !covers(from, from_offset, size)) return -E2BIG;
    // The ranges may overlap.
    const bool backwards = to.offset + to_offset > from.offset + from_offset;
    u8 chunk[kChunkSize];
    for (u64 done = 0; done < size; done += kChunkSize) {
      const u64 count = chunk_size(size - done);
      const u64 at = backwards ? size - done - count : done;
      if (const i64 error = read(from, from_offset + at, chunk, count)) return error;
      if (const i64 error = write(to, to_offset + at, chunk, count, 0)) return error;
    }
    return 0;
  }

  XB_INLINE static i64 fill(const Dynptr& to, u64 offset, u64 size, u8 value) {
    if (void* target = writable_slice(to, offset, nullptr, size)) {
      std::memset(target, value, size);
      return 0;
    }
    if (to.read_only) return -EINVAL;
    if (!covers(to, offset, size)) return -E2BIG;
    u8 chunk[kChunkSize];
    std::memset(chunk, value, kChunkSize);
    for (u64 done = 0; done < size; done += kChunkSize) {
      if (const i64 error = write(to, offset + done, chunk, chunk_size(size - done), 0)) {
        return error;
      }
    }
    return 0;
  }

 private:
  static constexpr u64 kChunkSize = 256;

  XB_INLINE static u64 chunk_size(u64 left) { return left < kChunkSize ? left : kChunkSize; }
  XB_INLINE static bool is_packet(const Dynptr& pointer) {
    return pointer.kind == Dynptr::Kind::packet;
  }
  XB_INLINE static typename Packet::Frame& frame(const Dynptr& pointer) {
    return *static_cast<typename Packet::Frame*>(pointer.target);
  }
};

}  // namespace xb::runtime
