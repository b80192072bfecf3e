#pragma once

#include "base/files.hpp"
#include "broker/map_types/redirect_elements.hpp"

namespace xb::broker {

inline Result<> check_cpumap(const MapShape& shape) {
  TRY(check_redirect_map(shape, BPF_F_NUMA_NODE));
  constexpr u64 kUsualHighestCpu = 8191;
  const auto text = read_file("/sys/devices/system/cpu/kernel_max");
  const u64 highest_cpu = text ? std::strtoull(text->c_str(), nullptr, 10) : kUsualHighestCpu;
  return require_that(shape.max_entries <= highest_cpu + 1, E2BIG);
}

struct CpuElements : RedirectElements {
  using RedirectElements::RedirectElements;

  // A queue size of 0 empties the element.
  Result<> set(const u8* key, const u8* value) override {
    constexpr u32 kLongestQueue = 16384;
    TRY(check_array_update(key));
    const u32 queue_size = number_in(value);
    TRY(require_that(queue_size <= kLongestQueue, EOVERFLOW));
    TRY(require_that(number_in(key) < shape().cpus, ENODEV));
    if (queue_size == 0) return erase(key);
    auto program = TRY(program_in(value, BPF_XDP_CPUMAP));
    return store(key, {.object = std::move(program), .queue_size = queue_size}, BPF_ANY);
  }
};

constexpr MapTypeRow kCpumapType(
    {BPF_MAP_TYPE_CPUMAP, "cpumap", CAP_BPF, KeyBtf::no_btf, Holds::cpus, Support::partial,
     "an entry's program runs on the receiving worker, and the frame then goes to the stack"},
    {.is_checked_late = true, .binds_its_users = true}, check_cpumap, open_as<CpuElements>);

}  // namespace xb::broker
