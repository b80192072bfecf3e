#include "runtime/maps/memory.hpp"

#include <algorithm>
#include <thread>

#include "runtime/maps/access.hpp"
#include "runtime/maps/bloom.hpp"
#include "runtime/maps/queue.hpp"
#include "runtime/streams/layout.hpp"

namespace xb::runtime {
namespace {

constexpr int kAdviseCollapse = 25;  // MADV_COLLAPSE, since Linux 6.1.

u64 structure_size(const MapShape& shape) {
  switch (structure_of(shape)) {
    case Structure::array:
      return array::size(shape);
    case Structure::hash:
      return hash::Layout(shape).size;
    case Structure::lpm:
      return lpm::Layout(shape, false).size;
    case Structure::queue:
      return queue::size(shape);
    case Structure::bloom:
      return bloom::size(shape);
    case Structure::stream:
      return stream_memory_size(shape);
    case Structure::none:
      break;
  }
  return kPageSize;
}

u64 distance_to_huge_page(const u8* address) {
  return -reinterpret_cast<std::uintptr_t>(address) % kHugePageSize;
}

Result<Mapping> map_for_huge_pages(int fd, u64 size) {
  if (size < kHugePageSize) return Mapping::shared(fd, size);
  // The kernel aligns shared memory only on hosts that give it huge pages unasked.
  Mapping room = TRY(Mapping::anonymous(size + kHugePageSize, PROT_NONE, MAP_NORESERVE));
  u8* start = room.data() + distance_to_huge_page(room.data());
  if (::mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
    return fail_errno("map {} bytes", size);
  }
  room.shrink_to({start, size});
  return room;
}

}  // namespace

u64 memory_size(const MapShape& shape) { return round_up(structure_size(shape), kPageSize); }

std::vector<Extent> used_extents(const MapShape& shape) {
  // A hash map pads its elements to a multiple of 64, which counts only if they are few and large.
  constexpr u32 kMostPaddedEntries = 128;
  if (structure_of(shape) != Structure::hash || shape.max_entries > kMostPaddedEntries) {
    return {{0, memory_size(shape)}};
  }
  std::vector<Extent> extents;
  u64 covered = 0;
  const auto add_extent = [&](u64 start, u64 end) {
    const u64 offset = std::max(covered, start - start % kPageSize);
    covered = round_up(end, kPageSize);
    if (covered > offset) extents.push_back({offset, covered - offset});
  };
  const hash::Layout layout(shape);
  // Element 0 is never written, and only a plain map's replacements use the spare ones.
  const u32 used = is_lru(shape) || is_per_cpu(shape) ? shape.max_entries : layout.elements - 1;
  const u64 keys_end = layout.keys_offset + layout.elements * layout.key_step;
  add_extent(0, layout.keys_offset);
  add_extent(keys_end - used * layout.key_step, keys_end);
  for (u32 cpu = 0; cpu < shape.cpus && is_per_cpu(shape); ++cpu) {
    const u64 end =
        layout.values_offset + cpu * layout.cpu_step + layout.elements * layout.value_step;
    add_extent(end - shape.max_entries * layout.value_step, end);
  }
  add_extent(layout.records_offset, layout.size);
  return extents;
}

Result<Mapping> map_memory(int fd, const MapShape& shape) {
  Mapping mapping = TRY(map_for_huge_pages(fd, memory_size(shape)));
  // Clients hold the file itself of such a map.
  if ((shape.flags & BPF_F_MMAPABLE) != 0) TRY(mapping.survive_truncation(fd));
  return mapping;
}

Result<> copy_to_kernel_array(ByteView memory, int file) {
  const Mapping target = TRY(Mapping::shared(file, memory.size()));
  std::copy(memory.begin(), memory.end(), target.data());
  return {};
}

Result<> remap_to_kernel_array(ByteSpan memory, int file) {
  if (::mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
             0) == MAP_FAILED) {
    return fail_errno("map an array of the kernel's");
  }
  return {};
}

void back_with_huge_pages(u8* start, u64 size) {
  for (u64 offset = distance_to_huge_page(start); offset + kHugePageSize <= size;
       offset += kHugePageSize) {
    // The kernel collapses only a range that has a page.
    if (::madvise(start + offset, kPageSize, MADV_POPULATE_WRITE) != 0) return;
    if (::madvise(start + offset, kHugePageSize, kAdviseCollapse) != 0 && errno != EAGAIN) return;
  }
}

void back_with_huge_pages_soon(u8* start, u64 size) {
  const u64 skipped = distance_to_huge_page(start);
  if (size < skipped + kHugePageSize) return;
  size = (size - skipped) / kHugePageSize * kHugePageSize;
  Result<Mapping> own = Mapping::anonymous(size + kHugePageSize, PROT_NONE, MAP_NORESERVE);
  if (!own) return;
  // With an old size of 0, this maps the same shared memory a second time.
  u8* copy = own->data() + distance_to_huge_page(own->data());
  if (::mremap(start + skipped, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, copy) == MAP_FAILED) return;
  try {
    std::thread([own = std::move(*own), copy, size] { back_with_huge_pages(copy, size); }).detach();
  } catch (const std::system_error&) {
    back_with_huge_pages(start + skipped, size);
  }
}

}  // namespace xb::runtime
