#include "runtime/execution.hpp"

namespace xb::runtime {
namespace {

constexpr u32 kMaxTailCalls = 33;
constexpr u64 kProgramArrayStride = 8;

}  // namespace

// The program that bpf_tail_call continues in, or null if the caller goes on.
extern "C" Function xb_tail_call_target(Execution* execution, MapArgument programs, u32 index) {
  if (index >= programs->shape.max_entries || execution->tail_calls >= kMaxTailCalls) {
    return nullptr;
  }
  const auto* slot = reinterpret_cast<const u32*>(programs->memory + index * kProgramArrayStride);
  // Relaxed is enough: find_program acquires the code.
  const u32 id = __atomic_load_n(slot, __ATOMIC_RELAXED);
  if (id == 0) return nullptr;
  const Function target = execution->objects->find_program(id);
  if (target != nullptr) ++execution->tail_calls;
  return target;
}

}  // namespace xb::runtime
