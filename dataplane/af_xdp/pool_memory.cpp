#include "dataplane/af_xdp/pool_memory.hpp"

#include <sys/stat.h>

#include "runtime/maps/memory.hpp"
#include "runtime/xdp_frame.hpp"

namespace xb::dataplane {
namespace {

constexpr u64 kLedgerSpace = 128 << 10;
static_assert(sizeof(Ledger) <= kLedgerSpace);

Failure foreign_layout() { return fail(EPROTO, "the memory for frames has another layout"); }

}  // namespace

Result<std::shared_ptr<PoolMemory>> PoolMemory::create(u32 chunks_for_rings, u32 spare,
                                                       u32 numa_node) {
  const u64 size = u64{chunks_for_rings + spare} * protocol::kXskChunkSize;
  auto memory = TRY(map(share(TRY(create_shared_memory("frames", size + kLedgerSpace)))));
  memory->chunks_.prefer_node(numa_node);
  // Huge pages are much quicker to make and for each socket to pin. Small ones that are there
  // already spare the first frames a page fault each.
  u8* const start = runtime::frame_pointer(memory->address());
  runtime::back_with_huge_pages(start, size);
  ::madvise(start, size, MADV_POPULATE_WRITE);
  memory->ledger().version = Ledger::kVersion;
  memory->ledger().chunks_for_rings = chunks_for_rings;
  return memory;
}

Result<std::shared_ptr<PoolMemory>> PoolMemory::inherit(const SharedFd& file) {
  auto memory = TRY(map(file));
  if (memory->ledger().version != Ledger::kVersion) return foreign_layout();
  return memory;
}

Result<std::shared_ptr<PoolMemory>> PoolMemory::map(const SharedFd& file) {
  struct stat status {};
  TRY(checked(::fstat(file->get(), &status), "examine the memory for frames"));
  const u64 size = status.st_size - kLedgerSpace;
  if (size > u64{Ledger::kMaxChunks} * protocol::kXskChunkSize) return foreign_layout();
  auto memory = std::make_shared<PoolMemory>();
  memory->file_ = file;
  memory->inode_ = status.st_ino;
  memory->chunks_ = TRY(LowMemory::map(size, {.flags = MAP_SHARED, .fd = file->get()}));
  memory->ledger_ =
      TRY(Mapping::shared(file->get(), sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_POPULATE, size));
  return memory;
}

bool PoolMemory::is_in(const SharedFd& file) const {
  struct stat status {};
  return ::fstat(file->get(), &status) == 0 && status.st_ino == inode_;
}

}  // namespace xb::dataplane
