// The one client that bench/run starts on the kernel and under the broker. It prints JSON.
#include <cstdio>
#include <stdexcept>

#include "bench/client/benchmarks.hpp"

namespace bench {
namespace {

constexpr char kUsage[] =
    "usage: bench-client list | calls [filtered] | load INSTRUCTIONS | memory | "
    "{bpf,native} WORKLOAD [noisy,brief]";

Figures list_workloads() {
  Figures list;
  for (const Workload& workload : workloads()) {
    list.push_back({{"name", workload.name},
                    {"title", workload.title},
                    {"typical", workload.typical},
                    {"has_native", has_native_build(workload)}});
  }
  return list;
}

const Workload& workload_named(const std::string& name) {
  for (const Workload& workload : workloads()) {
    if (workload.name == name) return workload;
  }
  throw std::runtime_error("no workload is named " + name);
}

Method method_named(const std::string& name) {
  if (name == "brief") return Method::brief;
  return name == "noisy" ? Method::noisy : Method::standard;
}

Figures measure(std::vector<std::string> arguments) {
  arguments.resize(3);
  const std::string& command = arguments[0];
  if (command == "list") return list_workloads();
  if (command == "calls") return time_calls(arguments[1] == "filtered");
  if (command == "load") return time_load_to_forwarding(std::stoul(arguments[1]));
  if (command == "memory") return fill_large_map();
  if (command != "bpf" && command != "native") throw std::runtime_error(kUsage);
  return run_workload(workload_named(arguments[1]), command == "bpf" ? Engine::bpf : Engine::native,
                      method_named(arguments[2]));
}

}  // namespace

bool next_round(const Figures& last) {
  std::puts(last.dump().c_str());
  std::fflush(stdout);
  return std::getchar() != EOF;
}

}  // namespace bench

int main(int argc, char** argv) {
  try {
    std::puts(bench::measure({argv + 1, argv + argc}).dump().c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench-client: %s\n", error.what());
    return 1;
  }
}
