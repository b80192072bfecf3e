#pragma once

#include <nlohmann/json.hpp>

#include "bench/client/workloads.hpp"

// Each does the same whether the kernel or the broker answers, and returns what it measured.
namespace bench {

using Figures = nlohmann::json;

enum class Engine { bpf, native };

enum class Method {
  standard,  // The median of a few long rounds.
  noisy,     // The best of many short rounds, some of which escape a busy machine's interruptions.
  brief,     // Enough to compare outputs, and not to time.
};

Figures run_workload(const Workload& workload, Engine engine, Method method);
bool has_native_build(const Workload& workload);

Figures time_calls();
Figures time_load_to_forwarding(u32 instructions);
// Calls `pause` before it makes a hash map and after it has filled it.
Figures fill_large_map(const std::function<void()>& pause);

}  // namespace bench
