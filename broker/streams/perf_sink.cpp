#include "broker/streams/perf_sink.hpp"

#include <bpf/bpf.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "broker/libbpf_options.hpp"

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

enum Register : u8 { r0, r1, r2, r3, r4, r5, r6, r7, r8, r9 };

bpf_insn with_constant(u8 operation, Register target, i32 constant) {
  return {
      .code = static_cast<u8>(BPF_ALU64 | operation | BPF_K), .dst_reg = target, .imm = constant};
}
bpf_insn with_register(u8 operation, Register target, Register source) {
  return {
      .code = static_cast<u8>(BPF_ALU64 | operation | BPF_X), .dst_reg = target, .src_reg = source};
}
bpf_insn load_from(u8 width, Register target, Register base, i16 offset) {
  return {.code = static_cast<u8>(BPF_LDX | BPF_MEM | width),
          .dst_reg = target,
          .src_reg = base,
          .off = offset};
}
// Takes two slots; the second is all zero.
bpf_insn load_map(Register target, u8 how, const Fd& map) {
  return {.code = BPF_LD | BPF_IMM | BPF_DW, .dst_reg = target, .src_reg = how, .imm = map.get()};
}
bpf_insn call_helper(bpf_func_id helper) { return {.code = BPF_JMP | BPF_CALL, .imm = helper}; }
constexpr bpf_insn kExit = {.code = BPF_JMP | BPF_EXIT};

Result<Fd> load_own_program(const char* name, std::span<const bpf_insn> code) {
  return owned(
      bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, name, "GPL", code.data(), code.size(), nullptr),
      "load the program that writes to perf events");
}

// Outputs as many samples from the batch as its argument says, and at least one.
Result<Fd> load_writer(const Fd& events, const Fd& batch) {
  constexpr i16 kBackToNextSample = -17;
  const bpf_insn code[] = {
      with_register(BPF_MOV, r6, r1),
      with_constant(BPF_MOV, r7, 0),  // The next sample's offset.
      load_from(BPF_DW, r8, r6, 0),
      with_constant(BPF_MOV, r9, 0),  // How many are done.
      // The next sample.
      load_map(r4, BPF_PSEUDO_MAP_VALUE, batch),
      {},
      with_constant(BPF_AND, r7, kBatchLimit - 8),
      with_register(BPF_ADD, r4, r7),
      load_from(BPF_W, r3, r4, offsetof(SampleHeader, index)),
      load_from(BPF_W, r5, r4, offsetof(SampleHeader, size)),
      with_constant(BPF_AND, r5, kBatchLimit - 1),
      with_constant(BPF_ADD, r4, sizeof(SampleHeader)),
      with_register(BPF_ADD, r7, r5),
      with_constant(BPF_ADD, r7, sizeof(SampleHeader) + 7),
      with_register(BPF_MOV, r1, r6),
      load_map(r2, BPF_PSEUDO_MAP_FD, events),
      {},
      call_helper(BPF_FUNC_perf_event_output),
      with_constant(BPF_ADD, r9, 1),
      {.code = BPF_JMP | BPF_JGE | BPF_K, .dst_reg = r9, .off = 1, .imm = kMaxBatchCount},
      {.code = BPF_JMP | BPF_JLT | BPF_X, .dst_reg = r9, .src_reg = r8, .off = kBackToNextSample},
      kExit,
  };
  return load_own_program("xb_perf_write", code);
}

// Reads the event whose index is its argument, which fails on any CPU but the event's.
Result<Fd> load_prober(const Fd& events) {
  const bpf_insn code[] = {
      load_from(BPF_W, r2, r1, 0),           load_map(r1, BPF_PSEUDO_MAP_FD, events), {},
      call_helper(BPF_FUNC_perf_event_read), with_constant(BPF_ARSH, r0, 63),         kExit,
  };
  return load_own_program("xb_perf_probe", code);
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
