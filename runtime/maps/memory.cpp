#include "runtime/maps/memory.hpp"

#include "runtime/maps/access.hpp"
#include "runtime/maps/bloom.hpp"
#include "runtime/maps/queue.hpp"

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
      return lpm::Layout(shape).size;
    case Structure::queue:
      return queue::size(shape);
    case Structure::bloom:
      return bloom::size(shape);
    case Structure::stream:
    case Structure::none:
      break;
  }
  return kPageSize;
}

u64 distance_to_huge_page(const u8* address) {
  return -reinterpret_cast<std::uintptr_t>(address) % kHugePageSize;
}

}  // namespace

u64 memory_size(const MapShape& shape) { return round_up(structure_size(shape), kPageSize); }

Result<Mapping> map_memory(int fd, const MapShape& shape) {
  return Mapping::shared(fd, memory_size(shape));
}

void back_with_huge_pages(u8* start, u64 size) {
  for (u64 offset = distance_to_huge_page(start); offset + kHugePageSize <= size;
       offset += kHugePageSize) {
    // The kernel collapses only a range that has a page.
    if (::madvise(start + offset, kPageSize, MADV_POPULATE_WRITE) != 0) return;
    if (::madvise(start + offset, kHugePageSize, kAdviseCollapse) != 0 && errno != EAGAIN) return;
  }
}

}  // namespace xb::runtime
