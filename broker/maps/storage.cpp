#include "broker/maps/storage.hpp"

#include <sys/random.h>

#include <sys/stat.h>

#include <algorithm>

#include "broker/common/reserves.hpp"
#include "broker/maps/free_memory.hpp"
#include "runtime/maps/kinds.hpp"
#include "runtime/maps/memory.hpp"

namespace xb::broker {
namespace {

// A map that grows with use takes the address space for its greatest size at once.
constexpr u64 kMaxMapAddressSpace = u64{1} << 40;
// What maps leave free, so that the broker and the dataplane can go on.
constexpr u64 kSpareMemory = u64{64} << 20;

constexpr u64 kAllocationStep = 16 * runtime::kHugePageSize;

Result<u64> room_for_maps() {
  const u64 room = TRY(free_memory());
  return room - std::min(room, kSpareMemory);
}

Result<> require_room(const std::string& name, bool grows_with_use, u64 size) {
  if (size < runtime::kHugePageSize) return {};
  const u64 limit = grows_with_use ? kMaxMapAddressSpace : TRY(room_for_maps());
  if (size <= limit) return {};
  return fail(ENOMEM, "map '{}' needs {} MiB, and there is room for {}; lower its max_entries",
              name, size >> 20, limit >> 20);
}

Result<MapStorage::Memory> allocate_by(const std::function<Result<Fd>(u64)>& create_memory,
                                       const std::string& name, const runtime::MapShape& shape,
                                       bool always_grows) {
  const bool grows_with_use = always_grows || (shape.flags & BPF_F_NO_PREALLOC) != 0;
  const u64 size = runtime::memory_size(shape);
  TRY(require_room(name, grows_with_use, size));
  u64 seed = 0;
  TRY(checked(::getrandom(&seed, sizeof(seed), 0), "seed a map"));
  Fd memory = TRY(create_memory(size));
  TRY(check_spare_fds(fmt::format("map '{}'", name), memory, SpareFds::beside_maps));
  return MapStorage::Memory{share(std::move(memory)), seed, grows_with_use};
}

}  // namespace

Result<> MapStorage::check_room(const std::string& name, const runtime::MapShape& shape) {
  return require_room(name, false, runtime::memory_size(shape));
}

Result<MapStorage::Memory> MapStorage::allocate(Vault& vault, const std::string& name,
                                                const runtime::MapShape& shape, bool always_grows) {
  return allocate_by([&](u64 size) { return vault.create_memory(size); }, name, shape,
                     always_grows);
}

Result<MapStorage> MapStorage::create(const std::string& name, const runtime::MapShape& shape) {
  const auto create_memory = [&](u64 size) { return create_shared_memory(name.c_str(), size); };
  return open(TRY(allocate_by(create_memory, name, shape, false)), shape);
}

Result<MapStorage> MapStorage::open(const Memory& memory, const runtime::MapShape& shape, u32 id) {
  struct stat file {};
  // A client may have cut short a file that it holds, which its mapping survives.
  if (!memory.fd || ::fstat(memory.fd->get(), &file) != 0 ||
      (static_cast<u64>(file.st_size) < runtime::memory_size(shape) &&
       (shape.flags & BPF_F_MMAPABLE) == 0)) {
    return fail(EUCLEAN, "the memory of map {} is missing or cut short", id);
  }
  MapStorage storage;
  storage.mapping_ = TRY(runtime::map_memory(memory.fd->get(), shape));
  storage.memory_ = memory;
  storage.view_ = {
      .shape = shape, .memory = storage.mapping_.data(), .seed = memory.seed, .id = id};
  return storage;
}

Result<MapStorage> MapStorage::open_kernel_array(int file, const runtime::MapShape& shape, u32 id) {
  MapStorage storage;
  storage.mapping_ = TRY(Mapping::shared(file, runtime::memory_size(shape)));
  storage.view_ = {.shape = shape, .memory = storage.mapping_.data(), .id = id};
  return storage;
}

Result<> MapStorage::preallocate() const {
  if (!memory() || memory_.grows_with_use ||
      structure_of(view_.shape) == runtime::Structure::stream ||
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
  if (!memory_.grows_with_use) return;
  const int fd = memory()->get();
  for (off_t start = ::lseek(fd, 0, SEEK_DATA); start >= 0;) {
    const off_t end = ::lseek(fd, start, SEEK_HOLE);
    if (end <= start) break;
    runtime::back_with_huge_pages_soon(mapping_.data() + start, end - start);
    start = ::lseek(fd, static_cast<off_t>(round_up(end, runtime::kHugePageSize)), SEEK_DATA);
  }
}

u64 MapStorage::footprint() const {
  struct stat status {};
  if (memory_.grows_with_use && ::fstat(memory()->get(), &status) == 0) {
    return std::max<u64>(status.st_blocks * S_BLKSIZE, kPageSize);  // In the kernel, none is free.
  }
  u64 size = 0;
  for (const runtime::Extent& extent : runtime::used_extents(view_.shape)) size += extent.size;
  return size;
}

}  // namespace xb::broker
