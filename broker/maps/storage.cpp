#include "broker/maps/storage.hpp"

#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "broker/maps/free_memory.hpp"
#include "runtime/maps/kinds.hpp"
#include "runtime/maps/memory.hpp"

namespace xb::broker {
namespace {

// A map that grows with use takes the address space for its greatest size at once.
constexpr u64 kMaxMapAddressSpace = u64{1} << 40;
// What maps leave free, so that the broker and the dataplane can go on.
constexpr u64 kSpareMemory = u64{64} << 20;
constexpr u64 kSpareFds = 256;
constexpr u64 kAllocationStep = 16 * runtime::kHugePageSize;

bool grows_with_use(const runtime::MapShape& shape) {
  return (shape.flags & BPF_F_NO_PREALLOC) != 0 || shape.type == BPF_MAP_TYPE_DEVMAP_HASH;
}

Result<u64> room_for_maps() {
  const u64 room = TRY(free_memory());
  return room - std::min(room, kSpareMemory);
}

Result<> check_room(const std::string& name, const runtime::MapShape& shape, u64 size) {
  if (size < runtime::kHugePageSize) return {};
  const u64 limit = grows_with_use(shape) ? kMaxMapAddressSpace : TRY(room_for_maps());
  if (size <= limit) return {};
  return fail(ENOMEM, "map '{}' needs {} MiB, and there is room for {}; lower its max_entries",
              name, size >> 20, limit >> 20);
}

// A new fd has the lowest free number, so its number tells how many are left at most.
Result<> check_spare_fds(const std::string& name, const Fd& newest) {
  rlimit limit{};
  TRY(checked(::getrlimit(RLIMIT_NOFILE, &limit), "getrlimit"));
  if (newest.get() + std::min(kSpareFds, limit.rlim_cur / 4) < limit.rlim_cur) return {};
  return fail(EMFILE, "the broker has no fd for map '{}'; raise its limit on open files, now {}",
              name, limit.rlim_cur);
}

}  // namespace

Result<MapStorage> MapStorage::create(const std::string& name, const runtime::MapShape& shape) {
  const u64 size = runtime::memory_size(shape);
  TRY(check_room(name, shape, size));
  u64 seed = 0;
  TRY(checked(::getrandom(&seed, sizeof(seed), 0), "seed a map"));
  Fd memory = TRY(create_shared_memory(("map:" + name).c_str(), size));
  TRY(check_spare_fds(name, memory));
  return open(share(std::move(memory)), shape, seed);
}

Result<MapStorage> MapStorage::open(SharedFd memory, const runtime::MapShape& shape, u64 seed) {
  MapStorage storage;
  storage.mapping_ = TRY(runtime::map_memory(memory->get(), shape));
  storage.memory_ = std::move(memory);
  storage.view_ = {.shape = shape, .memory = storage.mapping_.data(), .seed = seed};
  return storage;
}

Result<> MapStorage::preallocate() const {
  if (grows_with_use(view_.shape) || structure_of(view_.shape) == runtime::Structure::stream ||
      mapping_.size() < runtime::kHugePageSize) {
    return {};
  }
  // In steps, since other maps may be taking the same room at this moment.
  for (const runtime::Extent& extent : runtime::used_extents(view_.shape)) {
    for (u64 done = 0; done < extent.size; done += kAllocationStep) {
      u8* const start = mapping_.data() + extent.offset + done;
      const u64 size = std::min(kAllocationStep, extent.size - done);
      if (size > TRY(room_for_maps())) return fail(ENOMEM, "memory ran out while a map was made");
      runtime::back_with_huge_pages(start, size);
      // Where there are no huge pages, the next map must not be promised this memory too.
      if (::madvise(start, size, MADV_POPULATE_WRITE) != 0) return fail(ENOMEM);
    }
  }
  return {};
}

void MapStorage::gather_pages() const {
  if (!grows_with_use(view_.shape)) return;
  const int fd = memory_->get();
  for (off_t start = ::lseek(fd, 0, SEEK_DATA); start >= 0;) {
    const off_t end = ::lseek(fd, start, SEEK_HOLE);
    if (end <= start) break;
    runtime::back_with_huge_pages(mapping_.data() + start, end - start);
    start = ::lseek(fd, static_cast<off_t>(round_up(end, runtime::kHugePageSize)), SEEK_DATA);
  }
}

u64 MapStorage::footprint() const {
  struct stat status {};
  if (grows_with_use(view_.shape) && ::fstat(memory_->get(), &status) == 0) {
    return static_cast<u64>(status.st_blocks) * S_BLKSIZE;
  }
  u64 size = 0;
  for (const runtime::Extent& extent : runtime::used_extents(view_.shape)) size += extent.size;
  return size;
}

}  // namespace xb::broker
