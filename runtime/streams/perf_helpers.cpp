#include <cerrno>

#include "runtime/helpers/frame_access.hpp"
#include "runtime/streams/helpers.hpp"
#include "runtime/streams/ring.hpp"

namespace xb::runtime {
namespace {

// A sample is the program's data, and then as many of the packet's bytes as the flags ask for.
template <typename CopyPacket>
i64 output_sample(const Execution& execution, const Map& map, u64 flags, ByteView data,
                  u32 packet_length, CopyPacket copy_packet) {
  if ((flags & ~(BPF_F_CTXLEN_MASK | BPF_F_INDEX_MASK)) != 0) return -EINVAL;
  const auto packet_bytes = static_cast<u32>(flags >> 32);
  if (packet_bytes > packet_length) return -EFAULT;

  const auto asked = static_cast<u32>(flags);
  const PerfRecord head = {.index = asked == BPF_F_CURRENT_CPU ? execution.cpu : asked,
                           .cpu = execution.cpu};
  if (head.index >= map.shape.max_entries) return -E2BIG;
  const u32 element = perf_element(map, head.index);
  if (element == 0) return -ENOENT;
  if (element - 1 != execution.cpu) return -EOPNOTSUPP;
  if (data.size() + packet_bytes > PerfRecord::kMaxSampleSize) return -ENOSPC;

  const Ring ring(map);
  const auto record = reserve(ring, sizeof head + data.size() + packet_bytes);
  if (!record) return -ENOSPC;
  std::memcpy(record->payload.data(), &head, sizeof head);
  copy_packet(std::copy(data.begin(), data.end(), record->payload.data() + sizeof head),
              packet_bytes);
  commit(ring, *record, 0, execution.host->doorbell);
  return 0;
}

}  // namespace

i64 xb_perf_event_output(Execution* execution, const XdpFrame* frame, MapArgument map, u64 flags,
                         const void* data, u64 size) {
  return output_sample(*execution, *map, flags, {static_cast<const u8*>(data), size},
                       frame_length(*frame),
                       [frame](u8* to, u32 count) { copy_from_frame(*frame, 0, to, count); });
}

i64 xb_skb_perf_event_output(Execution* execution, const SkbFrame* frame, MapArgument map,
                             u64 flags, const void* data, u64 size) {
  return output_sample(
      *execution, *map, flags, {static_cast<const u8*>(data), size}, frame->md.len,
      [frame](u8* to, u32 count) { std::memcpy(to, frame_pointer(frame->md.data), count); });
}

}  // namespace xb::runtime
