#include "broker/maps/types.hpp"

#include <linux/capability.h>

#include <bit>
#include <cstdlib>
#include <limits>

#include "base/files.hpp"
#include "runtime/maps/kinds.hpp"

namespace xb::broker {
namespace {

using runtime::MapShape;

// The kernel's limits, which clients may rely on.
constexpr u64 kHashElementOverhead = 48;
constexpr u64 kLpmNodeOverhead = 24;
constexpr u32 kLargestPerCpuValue = 32U << 10;
constexpr u32 kMostHashEntries = 1U << 27;
constexpr u32 kLongestLpmAddress = 256;

constexpr u32 kFdAccessFlags = BPF_F_RDONLY | BPF_F_WRONLY;
constexpr u32 kProgramAccessFlags = BPF_F_RDONLY_PROG | BPF_F_WRONLY_PROG;
constexpr u32 kCommonMapFlags = BPF_F_NUMA_NODE | kFdAccessFlags | kProgramAccessFlags;

Result<> require_that(bool holds, int error = EINVAL) {
  if (!holds) return fail(error);
  return {};
}

bool has_flag(const MapShape& shape, u32 flag) { return (shape.flags & flag) != 0; }

Result<> check_map_flags(const MapShape& shape, u32 allowed) {
  return require_that((shape.flags & ~allowed) == 0 &&
                      (shape.flags & kProgramAccessFlags) != kProgramAccessFlags);
}

Result<> check_indexed(const MapShape& shape, u32 allowed_flags) {
  TRY(check_map_flags(shape, allowed_flags));
  return require_that(shape.max_entries != 0 && shape.key_size == sizeof(u32) &&
                      shape.value_size != 0);
}

Result<> check_array(const MapShape& shape) {
  TRY(check_indexed(shape, kCommonMapFlags | BPF_F_MMAPABLE | BPF_F_INNER_MAP));
  return require_that(shape.value_size <= std::numeric_limits<i32>::max(), E2BIG);
}

Result<> check_per_cpu_array(const MapShape& shape) {
  TRY(check_indexed(shape, kFdAccessFlags | kProgramAccessFlags));
  return require_that(shape.value_size <= kLargestPerCpuValue, E2BIG);
}

Result<> check_fd_array(const MapShape& shape) {
  const u32 preserve = shape.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY ? BPF_F_PRESERVE_ELEMS : 0;
  TRY(check_indexed(shape, BPF_F_NUMA_NODE | kFdAccessFlags | preserve));
  return require_that(shape.value_size == sizeof(u32));
}

Result<> check_hash(const MapShape& shape) {
  const u32 own_lists = is_lru(shape) ? BPF_F_NO_COMMON_LRU : 0;
  TRY(require_that(!holds_maps(shape) || shape.value_size == sizeof(u32)));
  TRY(check_map_flags(shape, kCommonMapFlags | BPF_F_NO_PREALLOC | BPF_F_ZERO_SEED | own_lists));
  TRY(require_that(!is_lru(shape) || !has_flag(shape, BPF_F_NO_PREALLOC), abi::kENOTSUPP));
  const bool spreads_over_cpus = is_per_cpu(shape) || has_flag(shape, BPF_F_NO_COMMON_LRU);
  TRY(require_that(!spreads_over_cpus || !has_flag(shape, BPF_F_NUMA_NODE)));
  TRY(require_that(shape.max_entries != 0 && shape.key_size != 0 && shape.value_size != 0));
  const u64 element_size = kHashElementOverhead + shape.key_size + shape.value_size;
  return require_that(element_size < kLargestAllocation && shape.max_entries <= kMostHashEntries &&
                          (!is_per_cpu(shape) || shape.value_size <= kLargestPerCpuValue),
                      E2BIG);
}

Result<> check_lpm(const MapShape& shape) {
  TRY(check_map_flags(shape, kCommonMapFlags | BPF_F_NO_PREALLOC));
  return require_that(shape.max_entries != 0 && has_flag(shape, BPF_F_NO_PREALLOC) &&
                      shape.key_size > sizeof(u32) &&
                      shape.key_size <= sizeof(u32) + kLongestLpmAddress && shape.value_size != 0 &&
                      shape.value_size <=
                          kLargestAllocation - kLongestLpmAddress - kLpmNodeOverhead);
}

// A target, and perhaps a program.
Result<> check_redirect_map(const MapShape& shape, u32 allowed_flags) {
  TRY(check_indexed(shape, allowed_flags));
  return require_that(shape.value_size == sizeof(u32) || shape.value_size == 2 * sizeof(u32));
}

Result<> check_devmap(const MapShape& shape) {
  TRY(check_redirect_map(shape, BPF_F_NUMA_NODE | kFdAccessFlags));
  if (shape.type != BPF_MAP_TYPE_DEVMAP_HASH) return {};
  TRY(require_that(shape.max_entries <= 1U << 31));
  return require_that(shape.max_entries <= kMostHashEntries, ENOMEM);
}

Result<> check_cpumap(const MapShape& shape) {
  TRY(check_redirect_map(shape, BPF_F_NUMA_NODE));
  constexpr u64 kUsualHighestCpu = 8191;
  const auto text = read_file("/sys/devices/system/cpu/kernel_max");
  const u64 highest_cpu = text ? std::strtoull(text->c_str(), nullptr, 10) : kUsualHighestCpu;
  return require_that(shape.max_entries <= highest_cpu + 1, E2BIG);
}

Result<> check_queue(const MapShape& shape) {
  TRY(check_map_flags(shape, kCommonMapFlags));
  TRY(require_that(shape.max_entries != 0 && shape.key_size == 0 && shape.value_size != 0));
  return require_that(shape.value_size <= kLargestAllocation &&
                          shape.max_entries < std::numeric_limits<u32>::max() / shape.value_size,
                      E2BIG);
}

Result<> check_bloom_filter(const MapShape& shape) {
  constexpr u64 kMostProbes = 15;
  TRY(check_map_flags(shape, kCommonMapFlags | BPF_F_ZERO_SEED));
  return require_that(shape.max_entries != 0 && shape.key_size == 0 && shape.value_size != 0 &&
                      shape.extra <= kMostProbes);
}

Result<> check_ring_buffer(const MapShape& shape) {
  TRY(check_map_flags(shape, BPF_F_NUMA_NODE | abi::kFlagRingOverwrite));
  TRY(require_that(shape.key_size == 0 && shape.value_size == 0 &&
                   std::has_single_bit(shape.max_entries) && shape.max_entries >= kPageSize));
  if (has_flag(shape, abi::kFlagRingOverwrite)) {
    return fail(EINVAL, "ring buffers with BPF_F_RB_OVERWRITE are not supported");
  }
  return {};
}

using enum MapType::Trait;
using enum MapType::KeyBtf;
constexpr int kAnyone = MapType::kAnyone;
constexpr u32 kArrayTraits = reads_and_updates_batches | printable;
constexpr u32 kHashBatches = reads_and_updates_batches | deletes_batches | takes_elements;
constexpr u32 kHashTraits = kHashBatches | printable;

constexpr MapType foreign_type(u32 number, const char* name, const char* note) {
  return {number, name, nullptr, kAnyone, any, 0, Support::none, note};
}

constexpr const char* kForSockets = "holds the kernel's sockets";
constexpr const char* kForKernelObjects = "belongs to objects of the kernel";

constexpr MapType kMapTypes[] = {
    {BPF_MAP_TYPE_HASH, "hash", check_hash, kAnyone, any, kHashTraits},
    {BPF_MAP_TYPE_ARRAY, "array", check_array, kAnyone, integer, kArrayTraits},
    {BPF_MAP_TYPE_PROG_ARRAY, "prog_array", check_fd_array, kAnyone, any, printable | never_inner},
    {BPF_MAP_TYPE_PERF_EVENT_ARRAY, "perf_event_array", check_fd_array, kAnyone, no_btf, 0,
     Support::partial, "holds only PERF_COUNT_SW_BPF_OUTPUT events"},
    {BPF_MAP_TYPE_PERCPU_HASH, "percpu_hash", check_hash, kAnyone, any, kHashTraits},
    {BPF_MAP_TYPE_PERCPU_ARRAY, "percpu_array", check_per_cpu_array, kAnyone, integer,
     kArrayTraits},
    foreign_type(BPF_MAP_TYPE_STACK_TRACE, "stack_trace", "holds the kernel's stack traces"),
    foreign_type(BPF_MAP_TYPE_CGROUP_ARRAY, "cgroup_array", "holds the kernel's cgroups"),
    {BPF_MAP_TYPE_LRU_HASH, "lru_hash", check_hash, CAP_BPF, any, kHashTraits},
    {BPF_MAP_TYPE_LRU_PERCPU_HASH, "lru_percpu_hash", check_hash, CAP_BPF, any, kHashTraits},
    {BPF_MAP_TYPE_LPM_TRIE, "lpm_trie", check_lpm, CAP_BPF, structure,
     reads_and_updates_batches | deletes_batches | checked_late},
    {BPF_MAP_TYPE_ARRAY_OF_MAPS, "array_of_maps", check_fd_array, kAnyone, no_btf,
     reads_and_updates_batches},
    {BPF_MAP_TYPE_HASH_OF_MAPS, "hash_of_maps", check_hash, kAnyone, no_btf, kHashBatches},
    {BPF_MAP_TYPE_DEVMAP, "devmap", check_devmap, CAP_NET_ADMIN, no_btf},
    foreign_type(BPF_MAP_TYPE_SOCKMAP, "sockmap", kForSockets),
    {BPF_MAP_TYPE_CPUMAP, "cpumap", check_cpumap, CAP_BPF, no_btf, checked_late, Support::partial,
     "an entry's program runs on the receiving worker, and the frame then goes to the stack"},
    {BPF_MAP_TYPE_XSKMAP, "xskmap", check_fd_array, CAP_NET_ADMIN, no_btf, checked_late,
     Support::partial, "stays empty: the dataplane's own AF_XDP sockets hold the queues"},
    foreign_type(BPF_MAP_TYPE_SOCKHASH, "sockhash", kForSockets),
    foreign_type(BPF_MAP_TYPE_CGROUP_STORAGE, "cgroup_storage", kForKernelObjects),
    foreign_type(BPF_MAP_TYPE_REUSEPORT_SOCKARRAY, "reuseport_sockarray", kForSockets),
    foreign_type(BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE, "percpu_cgroup_storage", kForKernelObjects),
    {BPF_MAP_TYPE_QUEUE, "queue", check_queue, CAP_BPF},
    {BPF_MAP_TYPE_STACK, "stack", check_queue, CAP_BPF},
    foreign_type(BPF_MAP_TYPE_SK_STORAGE, "sk_storage", kForKernelObjects),
    {BPF_MAP_TYPE_DEVMAP_HASH, "devmap_hash", check_devmap, CAP_NET_ADMIN, no_btf},
    foreign_type(BPF_MAP_TYPE_STRUCT_OPS, "struct_ops", "registers programs with the kernel"),
    {BPF_MAP_TYPE_RINGBUF, "ringbuf", check_ring_buffer, kAnyone, any, checked_late,
     Support::partial, "without BPF_F_RB_OVERWRITE"},
    foreign_type(BPF_MAP_TYPE_INODE_STORAGE, "inode_storage", kForKernelObjects),
    foreign_type(BPF_MAP_TYPE_TASK_STORAGE, "task_storage", kForKernelObjects),
    {BPF_MAP_TYPE_BLOOM_FILTER, "bloom_filter", check_bloom_filter, CAP_BPF, absent, checked_late},
    foreign_type(BPF_MAP_TYPE_USER_RINGBUF, "user_ringbuf", "programs cannot drain it"),
    foreign_type(abi::kMapTypeCgroupStorage, "cgrp_storage", kForKernelObjects),
    foreign_type(abi::kMapTypeArena, "arena", "the compiler lacks arena pointers"),
    foreign_type(abi::kMapTypeInsnArray, "insn_array", "the compiler lacks indirect jumps"),
    foreign_type(abi::kMapTypeResizableHash, "rhash", "use a hash with BPF_F_NO_PREALLOC"),
};

}  // namespace

std::span<const MapType> map_types() { return kMapTypes; }

const MapType* find_map_type(u32 number) {
  for (const MapType& type : kMapTypes) {
    if (type.number == number) return &type;
  }
  return nullptr;
}

}  // namespace xb::broker
