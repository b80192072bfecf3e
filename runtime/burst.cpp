#include "runtime/burst.hpp"

#include "runtime/maps/kinds.hpp"

namespace xb::runtime {
namespace {

XB_INLINE void reset_to(const Burst& burst, u64 index, XdpFrame& frame) {
  frame.reset(burst.received[index].data, burst.received[index].data_end, burst.buffer_ends[index]);
}

XB_INLINE u8 note_redirect(const Redirect& chosen, Burst& burst, u64 index) {
  if (chosen.kind == Redirect::Kind::interface) {
    burst.devices[index] = device_key(burst.network_id, chosen.target);
  } else if (chosen.kind == Redirect::Kind::map_entry && chosen.program_id == 0 &&
             is_devmap(chosen.map->shape)) {
    burst.devices[index] = device_key(chosen.network, chosen.target);
  } else {
    burst.detours[index] = chosen;
    return Burst::kDetour;
  }
  return XDP_REDIRECT;
}

}  // namespace

// Once the program is inlined, `frame` lives in registers, and only what the program can do
// remains.
void xb_run_burst(Execution* __restrict execution, Burst* __restrict burst, Function program) {
  XdpFrame frame;
  burst->describe_queue(frame);
  const u64 count = burst->count;
  for (u64 index = 0; index < count; ++index) {
    reset_to(*burst, index, frame);
    execution->frame_index = index;
    execution->hints = &burst->hints;
    const xdp_md before = frame.md;
    execution->tail_calls = 0;
    execution->redirect.kind = Redirect::Kind::none;
    const u32 result = program(execution, reinterpret_cast<std::uintptr_t>(&frame), 0, 0, 0, 0);

    // As in the kernel, an unknown verdict counts as XDP_ABORTED.
    u8 verdict = result <= XDP_REDIRECT ? result : XDP_ABORTED;
    if (result == XDP_REDIRECT) verdict = note_redirect(execution->redirect, *burst, index);
    burst->verdicts[index] = verdict;
    const xdp_md& md = frame.md;
    if (md.data != before.data || md.data_end != before.data_end || md.data_meta != before.data) {
      burst->resized[index] = {md.data, md.data_end};
      burst->metadata_starts[index] = md.data_meta;
      burst->resized_frames |= FrameSet{1} << index;
    }
    // Binds only the compiler: nothing from shared memory stays in a register for the next frame.
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
  }
}

void xb_describe_frame(Execution* /*execution*/, const Burst* burst, u64 index, XdpFrame* frame) {
  *frame = {};
  burst->describe_queue(*frame);
  reset_to(*burst, index, *frame);
}

}  // namespace xb::runtime
