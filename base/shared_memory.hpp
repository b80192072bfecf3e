#pragma once

#include <sys/mman.h>

#include "base/bytes.hpp"
#include "base/fd.hpp"
#include "base/truncation.hpp"

namespace xb {

// Zeroed memory whose size is sealed, so that no other holder can make a mapping of it fault.
Result<Fd> create_shared_memory(const char* name, u64 size);

// A file that holds `contents` and can never change.
Result<Fd> create_sealed_file(const char* name, ByteView contents);

// An owned range of address space.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : range_(std::exchange(other.range_, {})), guard_(std::move(other.guard_)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(range_, other.range_);
    std::swap(guard_, other.guard_);
    return *this;
  }
  ~Mapping();

  static Result<Mapping> shared(int fd, u64 size, int protection = PROT_READ | PROT_WRITE,
                                int extra_flags = 0, u64 offset = 0);
  static Result<Mapping> anonymous(u64 size, int protection = PROT_READ | PROT_WRITE,
                                   int extra_flags = 0);

  // Unmaps all but `part`, which is made of whole pages.
  void shrink_to(ByteSpan part);
  // For all of a file that others could shorten. See TruncationGuard.
  Result<> survive_truncation(int file);

  [[nodiscard]] u8* data() const { return range_.data(); }
  [[nodiscard]] u64 size() const { return range_.size(); }
  template <typename T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(range_.data());
  }
  // Leaves it mapped for good.
  template <typename T>
  T* release() {
    return reinterpret_cast<T*>(std::exchange(range_, {}).data());
  }

 private:
  static Result<Mapping> create(u64 size, int protection, int flags, int fd, u64 offset);

  ByteSpan range_;
  std::unique_ptr<TruncationGuard> guard_;
};

}  // namespace xb
