#include "broker/map_types/table.hpp"

#include "broker/map_types/array.hpp"
#include "broker/map_types/bloom_filter.hpp"
#include "broker/map_types/cpumap.hpp"
#include "broker/map_types/devmap.hpp"
#include "broker/map_types/lpm_trie.hpp"
#include "broker/map_types/map_of_maps.hpp"
#include "broker/map_types/perf_event_array.hpp"
#include "broker/map_types/program_array.hpp"
#include "broker/map_types/queue.hpp"
#include "broker/map_types/ring_buffer.hpp"
#include "broker/map_types/xskmap.hpp"

namespace xb::broker {
namespace {

constexpr MapTypeRow foreign_type(u32 number, const char* name, const char* note,
                                  MapTypeTraits traits = {}, Holds holds = Holds::values) {
  return {{number, name, kAnyone, KeyBtf::any, holds, Support::none, note}, traits, nullptr};
}

constexpr const char* kForSockets = "holds the kernel's sockets";
constexpr const char* kForKernelObjects = "belongs to objects of the kernel";

constexpr MapTypeRow kMapTypes[] = {
    kHashType,
    kArrayType,
    kProgramArrayType,
    kPerfEventArrayType,
    kPerCpuHashType,
    kPerCpuArrayType,
    foreign_type(BPF_MAP_TYPE_STACK_TRACE, "stack_trace", "holds the kernel's stack traces"),
    foreign_type(BPF_MAP_TYPE_CGROUP_ARRAY, "cgroup_array", "holds the kernel's cgroups"),
    kLruHashType,
    kLruPerCpuHashType,
    kLpmTrieType,
    kArrayOfMapsType,
    kHashOfMapsType,
    kDevmapType,
    foreign_type(BPF_MAP_TYPE_SOCKMAP, "sockmap", kForSockets, {}, Holds::sockets),
    kCpumapType,
    kXskmapType,
    foreign_type(BPF_MAP_TYPE_SOCKHASH, "sockhash", kForSockets, {}, Holds::sockets),
    foreign_type(BPF_MAP_TYPE_CGROUP_STORAGE, "cgroup_storage", kForKernelObjects),
    foreign_type(BPF_MAP_TYPE_REUSEPORT_SOCKARRAY, "reuseport_sockarray", kForSockets),
    foreign_type(BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE, "percpu_cgroup_storage", kForKernelObjects),
    kQueueType,
    kStackType,
    foreign_type(BPF_MAP_TYPE_SK_STORAGE, "sk_storage", kForKernelObjects),
    kDevmapHashType,
    foreign_type(BPF_MAP_TYPE_STRUCT_OPS, "struct_ops", "registers programs with the kernel",
                 {.is_of_kernel_type = true}),
    kRingBufferType,
    foreign_type(BPF_MAP_TYPE_INODE_STORAGE, "inode_storage", kForKernelObjects),
    foreign_type(BPF_MAP_TYPE_TASK_STORAGE, "task_storage", kForKernelObjects),
    kBloomFilterType,
    foreign_type(BPF_MAP_TYPE_USER_RINGBUF, "user_ringbuf", "programs cannot drain it",
                 {.twin = Twin::one_page}),
    foreign_type(abi::kMapTypeCgroupStorage, "cgrp_storage", kForKernelObjects),
    foreign_type(abi::kMapTypeArena, "arena", "the compiler lacks arena pointers"),
    foreign_type(abi::kMapTypeInsnArray, "insn_array", "the compiler lacks indirect jumps"),
    foreign_type(abi::kMapTypeResizableHash, "rhash", "use a hash with BPF_F_NO_PREALLOC"),
};

}  // namespace

std::span<const MapTypeRow> map_types() { return kMapTypes; }

const MapTypeRow* find_map_type(u32 number) {
  for (const MapTypeRow& type : kMapTypes) {
    if (type.number == number) return &type;
  }
  return nullptr;
}

}  // namespace xb::broker
