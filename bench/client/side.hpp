#pragma once

#include <functional>
#include <memory>
#include <string>

#include "bench/workloads/state.h"
#include "compat-tests/support/bpf.hpp"
#include "compat-tests/support/object.hpp"

namespace bench {

using namespace compat;

struct Timing {
  u32 verdict = 0;
  double wall_ns = 0;      // For one repeat, by this process's clock.
  double reported_ns = 0;  // For one repeat, as BPF_PROG_TEST_RUN says.
};

// Somewhere to run a workload: behind bpf(), or as C in this process.
class Side {
 public:
  using Visitor = std::function<void(ByteView key, ByteView value)>;
  virtual ~Side() = default;

  // Keys and values lie end to end. A per-CPU map gets zeroes on the other CPUs.
  virtual void fill(const std::string& map, ByteView keys, ByteView values) = 0;
  // A per-CPU map shows the first CPU's values, and a ring buffer its records as keys.
  virtual void for_each(const std::string& map, const Visitor& visit) = 0;
  virtual void set_state(const workload_state& state) = 0;
  virtual workload_state state() = 0;
  // Leaves in `frame` what the last repeat left.
  virtual Timing run(Bytes& frame, u32 repeat) = 0;
};

// Both take an object that is open and not loaded.
std::unique_ptr<Side> bpf_side(Object object);
std::unique_ptr<Side> native_side(Object object, const std::string& library);

double nanoseconds_of(const std::function<void()>& action);

}  // namespace bench
