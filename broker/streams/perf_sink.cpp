#include "broker/streams/perf_sink.hpp"

#include <bpf/bpf.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "broker/common/kernel_program.hpp"

namespace xb::broker {
namespace {

constexpr u32 kMaxBatchCount = 64;
// Each sample starts below this, and is shorter than this. Masks prove both to the verifier.
constexpr u32 kBatchLimit = 1 << 16;
struct SampleHeader {
  u32 index;
  u32 size;
};
constexpr u32 kBatchCapacity = 2 * kBatchLimit + sizeof(SampleHeader);

// Outputs as many samples from the batch as its argument says, and at least one.
Result<Fd> load_writer(const Fd& events, const Fd& batch) {
  using namespace assembly;
  constexpr Register kContext = r6;
  constexpr Register kOffset = r7;
  constexpr Register kCount = r8;
  constexpr Register kDone = r9;
  const Code output_sample = sequence({
      set_map_value(r4, batch.get()),
      mask(kOffset, kBatchLimit - 8),
      add(r4, kOffset),
      load(BPF_W, r3, r4, offsetof(SampleHeader, index)),
      load(BPF_W, r5, r4, offsetof(SampleHeader, size)),
      mask(r5, kBatchLimit - 1),
      add(r4, sizeof(SampleHeader)),
      add(kOffset, r5),
      add(kOffset, sizeof(SampleHeader) + 7),
      copy(r1, kContext),
      set_map(r2, events.get()),
      call(BPF_FUNC_perf_event_output),
      add(kDone, 1),
  });
  // Bounds the loop for the verifier.
  const Code stop_at_limit =
      sequence({set(r1, kMaxBatchCount), unless(kDone, BPF_JLT, r1, return_r0())});
  return load_into_kernel(
      BPF_PROG_TYPE_RAW_TRACEPOINT, "xb_perf_write",
      sequence({copy(kContext, r1), set(kOffset, 0), load(BPF_DW, kCount, r1, 0), set(kDone, 0),
                repeat_while(kDone, BPF_JLT, kCount, sequence({output_sample, stop_at_limit})),
                return_r0()}));
}

// Reads the event whose index is its argument, which fails on any CPU but the event's.
Result<Fd> load_prober(const Fd& events) {
  using namespace assembly;
  return load_into_kernel(
      BPF_PROG_TYPE_RAW_TRACEPOINT, "xb_perf_probe",
      sequence({load(BPF_W, r2, r1, 0), set_map(r1, events.get()), call(BPF_FUNC_perf_event_read),
                shift_right_signed(r0, 63), return_r0()}));
}

Result<u32> run_on_cpu(const Fd& program, u32 cpu, u64 argument) {
  bpf_test_run_opts options;
  clear_options(options);
  options.ctx_in = &argument;
  options.ctx_size_in = sizeof argument;
  options.flags = BPF_F_TEST_RUN_ON_CPU;
  options.cpu = cpu;
  TRY(checked(bpf_prog_test_run_opts(program.get(), &options), "write to a perf event"));
  return options.retval;
}

Result<Fd> create_kernel_map(bpf_map_type type, const char* name, u32 value_size, u32 count,
                             u32 flags) {
  bpf_map_create_opts options;
  clear_options(options);
  options.map_flags = flags;
  return owned(bpf_map_create(type, name, sizeof(u32), value_size, count, &options),
               "create the kernel's side of a perf event array");
}

}  // namespace

Result<Fd> PerfSink::create_events(u32 count) {
  return create_kernel_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "xb_perf_events", sizeof(u32), count,
                           BPF_F_PRESERVE_ELEMS);
}

Result<PerfSink> PerfSink::create(SharedFd events) {
  const Fd batch = TRY(
      create_kernel_map(BPF_MAP_TYPE_ARRAY, "xb_perf_batch", kBatchCapacity, 1, BPF_F_MMAPABLE));
  PerfSink sink;
  sink.batch_ = TRY(Mapping::shared(batch.get(), kBatchCapacity));
  sink.writer_ = TRY(load_writer(*events, batch));
  sink.prober_ = TRY(load_prober(*events));
  sink.events_ = std::move(events);
  return sink;
}

Result<std::optional<u32>> PerfSink::set_event(u32 index, const Fd& event) const {
  const int number = event.get();
  if (bpf_map_update_elem(events_->get(), &index, &number, BPF_ANY) != 0) return fail(errno);
  // Nearly always, an event's index is its CPU.
  const u32 cpus = possible_cpus();
  for (u32 tried = 0; tried < cpus; ++tried) {
    const u32 cpu = (index + tried) % cpus;
    if (run_on_cpu(prober_, cpu, index).value_or(1) == 0) return cpu;
  }
  return std::nullopt;
}

Result<> PerfSink::clear_event(u32 index) const {
  if (bpf_map_delete_elem(events_->get(), &index) != 0) return fail(errno);
  return {};
}

void PerfSink::write(u32 index, u32 cpu, ByteView sample) {
  if (cpu != batch_cpu_ || batch_count_ == kMaxBatchCount || batch_size_ >= kBatchLimit) flush();
  const SampleHeader header = {index, static_cast<u32>(sample.size())};
  std::memcpy(batch_.data() + batch_size_, &header, sizeof header);
  std::copy(sample.begin(), sample.end(), batch_.data() + batch_size_ + sizeof header);
  batch_cpu_ = cpu;
  batch_size_ += round_up(sizeof header + sample.size(), 8);
  ++batch_count_;
}

void PerfSink::flush() {
  if (batch_count_ == 0) return;
  if (const Result<u32> written = run_on_cpu(writer_, batch_cpu_, batch_count_); !written) {
    log::debug("{} samples of CPU {} are lost: {}", batch_count_, batch_cpu_,
               written.error().text());
  }
  batch_count_ = batch_size_ = 0;
}

}  // namespace xb::broker
