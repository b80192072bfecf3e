#include "cli/config/cpu_list.hpp"

#include <algorithm>
#include <optional>

#include "base/files.hpp"
#include "base/numbers.hpp"

namespace xb::cli {
namespace {

constexpr u32 kMostCpus = 8192;  // The kernel's largest NR_CPUS.

std::optional<u32> parse_cpu(std::string_view text) {
  const std::optional<u32> cpu = parse_number<u32>(text);
  return cpu < kMostCpus ? cpu : std::nullopt;
}

bool contains(const std::vector<u32>& cpus, u32 cpu) {
  return std::find(cpus.begin(), cpus.end(), cpu) != cpus.end();
}

}  // namespace

Result<std::vector<u32>> parse_cpu_list(std::string_view list) {
  std::vector<u32> cpus;
  for (size_t start = 0; start <= list.size();) {
    const std::string_view range = list.substr(start, list.find(',', start) - start);
    start += range.size() + 1;
    const size_t dash = range.find('-');
    const std::optional<u32> first = parse_cpu(range.substr(0, dash));
    const std::optional<u32> last = dash == range.npos ? first : parse_cpu(range.substr(dash + 1));
    if (!first || !last || *first > *last) {
      return fail(EINVAL, "\"{}\" is not a list of CPUs; write one such as 1,4-7", list);
    }
    for (u32 cpu = *first; cpu <= *last; ++cpu) {
      if (contains(cpus, cpu)) return fail(EINVAL, "CPU {} is listed twice; name each once", cpu);
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

Result<> check_cpus_online(const std::vector<u32>& cpus) {
  if (cpus.empty()) return {};
  std::string list = TRY(read_file("/sys/devices/system/cpu/online"));
  list.erase(list.find_last_not_of('\n') + 1);
  const std::vector<u32> online = TRY(parse_cpu_list(list));
  for (const u32 cpu : cpus) {
    if (!contains(online, cpu)) {
      return fail(EINVAL, "CPU {} does not exist or is offline; choose from {}", cpu, list);
    }
  }
  return {};
}

}  // namespace xb::cli
