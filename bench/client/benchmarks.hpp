#pragma once

#include <nlohmann/json.hpp>

#include "bench/client/workloads.hpp"

// Each does the same whether the kernel or the broker answers, and returns what it measured.
namespace bench {

using Figures = nlohmann::json;

enum class Engine { bpf, native };

enum class Method {
  standard,  // Long rounds.
  noisy,     // Short rounds, some of which escape a busy machine's interruptions.
  brief,     // Enough to compare outputs, and not to time.
};

// Prints what the last round measured, or nothing at first, and waits to be asked for another.
// False if there is none. So the driver can let several clients take turns.
bool next_round(const Figures& last);

Figures run_workload(const Workload& workload, Engine engine, Method method);
bool has_native_build(const Workload& workload);

// With `filtered`, under a seccomp filter that allows everything.
Figures time_calls(bool filtered);
Figures time_load_to_forwarding(u32 instructions);
// Its one round makes a hash map and fills it.
Figures fill_large_map();

}  // namespace bench
