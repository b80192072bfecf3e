#include "dataplane/frames/low_memory.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bitset>

#include "runtime/xdp_frame.hpp"

namespace xb::dataplane {
namespace {

struct AddressRange {
  u64 start;
  u64 end;
};

constexpr u64 kGiB = 1U << 30;
// The second gibibyte comes last, because it is all that MAP_32BIT has for test runs. The margin
// at the top keeps a pointer past the end of a frame from wrapping around.
constexpr std::array kLowRanges{AddressRange{kGiB / 16, kGiB},
                                AddressRange{2 * kGiB, 4 * kGiB - kGiB / 16},
                                AddressRange{kGiB, 2 * kGiB}};

}  // namespace

LowMemory::~LowMemory() {
  if (size_ != 0) ::munmap(runtime::frame_pointer(address_), size_);
}

Result<LowMemory> LowMemory::map(u64 size, const Source& source) {
  for (const AddressRange& range : kLowRanges) {
    for (u64 address = round_up(range.start, source.alignment); address + size <= range.end;
         address += source.alignment) {
      if (::mmap(runtime::frame_pointer(address), size, PROT_READ | PROT_WRITE,
                 source.flags | MAP_FIXED_NOREPLACE, source.fd, 0) != MAP_FAILED) {
        LowMemory memory;
        memory.address_ = address;
        memory.size_ = size;
        return memory;
      }
      if (errno != EEXIST) return fail_errno("map {} bytes for frames", size);
    }
  }
  return fail(ENOMEM, "no room below 4 GiB for more frames; use fewer ports or queues");
}

void LowMemory::prefer_node(u32 node) const {
  std::bitset<1024> nodes;
  nodes.set(node % nodes.size());
  // Only a preference: a kernel without NUMA refuses it.
  ::syscall(SYS_mbind, runtime::frame_pointer(address_), u64{size_}, MPOL_PREFERRED, &nodes,
            nodes.size(), 0);
}

}  // namespace xb::dataplane
