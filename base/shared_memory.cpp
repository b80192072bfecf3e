#include "base/shared_memory.hpp"

#include "base/files.hpp"

namespace xb {
namespace {

constexpr int kSizeSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

Result<Fd> create_memfd(const char* name) {
  return owned(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
}

}  // namespace

Result<Fd> create_shared_memory(const char* name, u64 size) {
  Fd memory = TRY(create_memfd(name));
  TRY(checked(::ftruncate(memory.get(), static_cast<off_t>(size)), "size shared memory"));
  TRY(checked(::fcntl(memory.get(), F_ADD_SEALS, kSizeSeals), "seal shared memory"));
  return memory;
}

Result<Fd> create_sealed_file(const char* name, ByteView contents) {
  Fd file = TRY(create_memfd(name));
  TRY(write_all(file.get(), contents));
  TRY(checked(::fcntl(file.get(), F_ADD_SEALS, kSizeSeals | F_SEAL_WRITE), "seal a file"));
  return file;
}

Mapping::~Mapping() {
  guard_.reset();  // Before another mapping can take the addresses.
  if (!range_.empty()) ::munmap(range_.data(), range_.size());
}

Result<> Mapping::survive_truncation(int file) {
  guard_ = TRY(TruncationGuard::create(file, range_));
  return {};
}

void Mapping::shrink_to(ByteSpan part) {
  const size_t before = part.data() - range_.data();
  for (const ByteSpan rest : {range_.first(before), range_.subspan(before + part.size())}) {
    if (!rest.empty()) ::munmap(rest.data(), rest.size());
  }
  range_ = part;
}

Result<Mapping> Mapping::shared(int fd, u64 size, int protection, int extra_flags, u64 offset) {
  return create(size, protection, MAP_SHARED | extra_flags, fd, offset);
}

Result<Mapping> Mapping::anonymous(u64 size, int protection, int extra_flags) {
  return create(size, protection, MAP_PRIVATE | MAP_ANONYMOUS | extra_flags, -1, 0);
}

Result<Mapping> Mapping::create(u64 size, int protection, int flags, int fd, u64 offset) {
  void* address = ::mmap(nullptr, size, protection, flags, fd, static_cast<off_t>(offset));
  if (address == MAP_FAILED) return fail_errno("map {} bytes", size);
  Mapping mapping;
  mapping.range_ = {static_cast<u8*>(address), size};
  return mapping;
}

}  // namespace xb
