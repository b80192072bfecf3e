#pragma once

#include <vector>

#include "base/shared_memory.hpp"
#include "runtime/maps/map.hpp"

namespace xb::runtime {

// Maps a map's memory for reading and writing, placed so that it can use huge pages.
Result<Mapping> map_memory(int fd, const MapShape& shape);

// The two steps that move an array into a mappable one of the kernel's. No address changes.
Result<> copy_to_kernel_array(ByteView memory, int file);
Result<> remap_to_kernel_array(ByteSpan memory, int file);

// A stretch of a map's memory, in whole pages.
struct Extent {
  u64 offset;
  u64 size;
};

// All of a map's memory but large padding, which nothing ever touches.
std::vector<Extent> used_extents(const MapShape& shape);

// Allocates the whole huge pages within a mapped range now, where the host gives them.
void back_with_huge_pages(u8* start, u64 size);
// The same for a map's memory, on another thread: the kernel can take milliseconds for each page.
// The map may be unmapped meanwhile.
void back_with_huge_pages_soon(u8* start, u64 size);

}  // namespace xb::runtime
