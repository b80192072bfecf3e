#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {
namespace {

// The verifier lets a program name any address here, so the kernel does the reading.
bool read_without_fault(void* to, u64 address, size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

// The kernel refuses what cannot be its own address, a null pointer above all, before it tries.
i64 error_at(u64 address) { return static_cast<i64>(address) >= 0 ? -ERANGE : -EFAULT; }

}  // namespace

i64 xb_probe_read_kernel(Execution*, void* to, u32 size, u64 address) {
  if (address >= kPageSize && read_without_fault(to, address, size)) return 0;
  std::memset(to, 0, size);
  return error_at(address);
}

i64 xb_probe_read_kernel_str(Execution*, char* to, u32 size, u64 address) {
  if (size == 0) return 0;
  for (u32 done = 0; done < size;) {
    // Aligned pieces never cross into a page that the string does not reach.
    char piece[256];
    const size_t count =
        std::min<u64>(size - done, sizeof(piece) - (address + done) % sizeof(piece));
    if (!read_without_fault(piece, address + done, count)) {
      std::memset(to, 0, size);
      return error_at(address);
    }
    const size_t length = strnlen(piece, count);
    std::memcpy(to + done, piece, std::min(length + 1, count));
    if (length < count) return done + length + 1;
    done += count;
  }
  to[size - 1] = '\0';
  return size;
}

}  // namespace xb::runtime
