#include <cerrno>
#include <cstring>

#include "runtime/burst.hpp"
#include "runtime/helpers/helpers.hpp"
#include "runtime/skb_frame.hpp"

namespace xb::runtime {
namespace {

// The kernel refuses what cannot be its own address, a null pointer above all, before it tries.
i64 fault(void* to, u32 size, u64 address) {
  std::memset(to, 0, size);
  return static_cast<i64>(address) >= 0 ? -ERANGE : -EFAULT;
}

}  // namespace

ByteView OwnMemory::from(u64 address) const {
  const auto* wanted = reinterpret_cast<const u8*>(address);
  ByteView found;
  const auto search = [&](const void* start, const void* end) {
    const ByteView piece(static_cast<const u8*>(start), static_cast<const u8*>(end));
    if (found.empty()) found = rest_of(piece, wanted);
  };
  const auto search_frame = [&](u32 start, u32 end) {
    search(frame_pointer(start), frame_pointer(end));
  };

  const auto& [stack_top, burst, xdp, skb] = execution.surroundings;
  if (stack_top != nullptr) search(__builtin_frame_address(0), stack_top);
  if (burst != nullptr) {
    // Only the compiled loop knows where the frame ends now, so all that it can grow into counts.
    XdpFrame frame;
    xb_describe_frame(nullptr, burst, execution.frame_index, &frame);
    search_frame(frame.buffer_start, frame.data_limit);
  }
  if (xdp != nullptr) {
    search(&xdp->md, &xdp->md + 1);
    search_frame(xdp->buffer_start, xdp->data_limit);
    for (const Fragment& fragment : std::span(xdp->fragments, xdp->fragment_count)) {
      search_frame(fragment.data, fragment.data + fragment.size);
    }
  }
  if (skb != nullptr) {
    search(&skb->md, &skb->md + 1);
    search_frame(skb->buffer_start, skb->md.data + skb->md.len);
  }
  const ProgramMemory* programs = execution.host != nullptr ? execution.host->programs : nullptr;
  return found.empty() && programs != nullptr && address != 0 ? programs->from(wanted, code)
                                                              : found;
}

i64 OwnMemory::read(void* to, u32 size, u64 address) const {
  const ByteView source = from(address);
  if (source.empty() || source.size() < size) return fault(to, size, address);
  std::memmove(to, source.data(), size);
  return 0;
}

i64 OwnMemory::read_string(char* to, u32 size, u64 address) const {
  if (size == 0) return 0;
  const ByteView source = from(address);
  if (source.empty()) return fault(to, size, address);
  // Where the program's memory ends, so does the string.
  const auto* text = reinterpret_cast<const char*>(source.data());
  const size_t length = strnlen(text, std::min<size_t>(source.size(), size - 1));
  std::memmove(to, text, length);
  to[length] = '\0';
  return static_cast<i64>(length) + 1;
}

i64 xb_probe_read_kernel(Execution* execution, void* to, u32 size, u64 address) {
  return OwnMemory{*execution, __builtin_return_address(0)}.read(to, size, address);
}

i64 xb_probe_read_kernel_str(Execution* execution, char* to, u32 size, u64 address) {
  return OwnMemory{*execution, __builtin_return_address(0)}.read_string(to, size, address);
}

bool reads_own_memory(std::string_view symbol) {
  return symbol.starts_with("xb_probe_read") || symbol.find("print") != std::string_view::npos;
}

}  // namespace xb::runtime
