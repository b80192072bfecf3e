#include "broker/maps/storage.hpp"

#include <sys/random.h>
#include <sys/stat.h>

#include "base/procfs.hpp"
#include "runtime/maps/kinds.hpp"
#include "runtime/maps/memory.hpp"

namespace xb::broker {
namespace {

// A map that grows with use takes the address space for its greatest size at once.
constexpr u64 kMaxMapAddressSpace = u64{1} << 40;

bool grows_with_use(const runtime::MapShape& shape) {
  return (shape.flags & BPF_F_NO_PREALLOC) != 0 || shape.type == BPF_MAP_TYPE_DEVMAP_HASH;
}

Result<> check_room(const std::string& name, const runtime::MapShape& shape, u64 size) {
  if (size < runtime::kHugePageSize) return {};
  const u64 limit =
      grows_with_use(shape) ? kMaxMapAddressSpace : TRY(read_meminfo("MemAvailable")) * 1024;
  if (size <= limit) return {};
  return fail(ENOMEM, "map '{}' needs {} MiB, and there is room for {}; lower its max_entries",
              name, size >> 20, limit >> 20);
}

}  // namespace

Result<MapStorage> MapStorage::create(const std::string& name, const runtime::MapShape& shape) {
  const u64 size = runtime::memory_size(shape);
  TRY(check_room(name, shape, size));
  u64 seed = 0;
  TRY(checked(::getrandom(&seed, sizeof(seed), 0), "seed a map"));
  Fd memory = TRY(create_shared_memory(("map:" + name).c_str(), size));
  return open(share(std::move(memory)), shape, seed);
}

Result<MapStorage> MapStorage::open(SharedFd memory, const runtime::MapShape& shape, u64 seed) {
  MapStorage storage;
  storage.mapping_ = TRY(runtime::map_memory(memory->get(), shape));
  storage.memory_ = std::move(memory);
  storage.view_ = {.shape = shape, .memory = storage.mapping_.data(), .seed = seed};
  return storage;
}

void MapStorage::preallocate() const {
  if (grows_with_use(view_.shape) || structure_of(view_.shape) == runtime::Structure::stream)
    return;
  runtime::back_with_huge_pages(mapping_.data(), mapping_.size());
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
  if (!grows_with_use(view_.shape) || ::fstat(memory_->get(), &status) != 0) return mapping_.size();
  return static_cast<u64>(status.st_blocks) * S_BLKSIZE;
}

}  // namespace xb::broker
