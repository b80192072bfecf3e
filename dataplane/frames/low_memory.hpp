#pragma once

#include <sys/mman.h>

#include <utility>

#include "base/result.hpp"
#include "base/types.hpp"

namespace xb::dataplane {

// A mapping below 4 GiB, where a program's 32-bit packet pointers reach.
class LowMemory {
 public:
  struct Source {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    int fd = -1;
    u64 alignment = 2U << 20;
  };

  LowMemory() = default;
  LowMemory(LowMemory&& other) noexcept
      : address_(other.address_), size_(std::exchange(other.size_, 0)) {}
  LowMemory& operator=(LowMemory&& other) noexcept {
    std::swap(address_, other.address_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~LowMemory();

  static Result<LowMemory> map(u64 size, const Source& source);
  static Result<LowMemory> anonymous(u64 size) { return map(size, {}); }

  // Pages that are touched from now on come from that NUMA node, where it has any.
  void prefer_node(u32 node) const;

  [[nodiscard]] u32 address() const { return address_; }
  [[nodiscard]] u32 size() const { return size_; }

 private:
  u32 address_ = 0;
  u32 size_ = 0;
};

}  // namespace xb::dataplane
