#include "runtime/maps/values.hpp"

#include <optional>

#include "runtime/maps/lock.hpp"

namespace xb::runtime {
namespace {

bool lies_in_field(u32 offset, i32 field_offset, u32 field_size) {
  return field_offset != kNoField && offset - field_offset < field_size;
}

bool is_special(const MapShape& shape, u32 offset) {
  return lies_in_field(offset, shape.spin_lock_offset, sizeof(bpf_spin_lock)) ||
         lies_in_field(offset, shape.timer_offset, sizeof(bpf_timer));
}

std::optional<LockGuard> lock_if_asked(const MapShape& shape, u8* value, u64 flags) {
  if ((flags & BPF_F_LOCK) == 0 || shape.spin_lock_offset == kNoField) return std::nullopt;
  return std::optional<LockGuard>(std::in_place, *at<u32>(value, shape.spin_lock_offset));
}

// Special fields are aligned to 4 bytes, so each half of a word is either special or plain.
[[gnu::noinline]] void write_around_fields(const MapShape& shape, u8* value, const void* bytes,
                                           u64 flags) {
  const auto lock = lock_if_asked(shape, value, flags);
  for_each_word(bytes, shape.value_size, [&](u32 index, u64 word) {
    const u32 low = index * kWord;
    const u32 high = low + sizeof(u32);
    if (!is_special(shape, low) && !is_special(shape, high)) {
      store(*at<u64>(value, low), word);
    } else if (!is_special(shape, low)) {
      store(*at<u32>(value, low), static_cast<u32>(word));
    } else if (!is_special(shape, high)) {
      store(*at<u32>(value, high), static_cast<u32>(word >> 32));
    }
  });
  end_timer(shape, value);
}

[[gnu::noinline]] void read_around_fields(const MapShape& shape, u8* value, u8* bytes, u64 flags) {
  const auto lock = lock_if_asked(shape, value, flags);
  load_words(bytes, value, shape.value_size);
  if (shape.spin_lock_offset != kNoField) {
    std::memset(bytes + shape.spin_lock_offset, 0, sizeof(bpf_spin_lock));
  }
  if (shape.timer_offset != kNoField) std::memset(bytes + shape.timer_offset, 0, sizeof(bpf_timer));
}

}  // namespace

void write_values(const MapShape& shape, Cell cell, Slice slice, const void* bytes, u64 flags) {
  if (has_special_fields(shape)) return write_around_fields(shape, cell.first, bytes, flags);
  if (slice.kind == Slice::one) {
    return store_words(cell.of(slice.cpu), bytes, stored_value_size(shape));
  }
  const u64 step = slice.kind == Slice::each ? value_stride(shape) : 0;
  const u32 size = slice.kind == Slice::each ? step : shape.value_size;
  for (u32 cpu = 0; cpu < shape.cpus; ++cpu) {
    store_words(cell.of(cpu), static_cast<const u8*>(bytes) + cpu * step, size);
  }
}

void read_values(const MapShape& shape, Cell cell, Slice slice, void* bytes, u64 flags) {
  auto* out = static_cast<u8*>(bytes);
  if (has_special_fields(shape)) return read_around_fields(shape, cell.first, out, flags);
  if (slice.kind == Slice::one) return load_words(out, cell.of(slice.cpu), shape.value_size);
  const u64 stride = value_stride(shape);
  for (u32 cpu = 0; cpu < shape.cpus; ++cpu) load_words(out + cpu * stride, cell.of(cpu), stride);
}

void initialise_values(const MapShape& shape, Cell cell, Slice slice, const void* bytes) {
  write_values(shape, cell, slice, bytes, 0);
  if (!is_per_cpu(shape) || slice.kind != Slice::one) return;
  for (u32 cpu = 0; cpu < shape.cpus; ++cpu) {
    if (cpu == slice.cpu) continue;
    u64* words = at<u64>(cell.of(cpu), 0);
    for (u32 index = 0; index < words_in(shape.value_size); ++index) store(words[index], 0);
  }
}

}  // namespace xb::runtime
