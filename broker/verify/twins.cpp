#include "broker/verify/twins.hpp"

#include <sys/syscall.h>

#include <algorithm>

namespace xb::broker {
namespace {

constexpr u64 kSmallArrayBytes = 256 * 1024;
// Not 1: only a one-element array's value can be addressed directly.
constexpr u32 kFewestEntries = 2;

// The first belong to an fd; the others only place memory.
constexpr u32 kFlagsOfNoConsequence = BPF_F_RDONLY | BPF_F_WRONLY | BPF_F_NUMA_NODE;

Result<> fill_and_freeze(u32 fd, const Bytes& value) {
  const u32 key = 0;
  abi::Attr attr{};
  attr.classic.map_fd = fd;
  abi::Attr update = attr;
  update.classic.key = reinterpret_cast<u64>(&key);
  update.classic.value = reinterpret_cast<u64>(value.data());
  TRY(checked(kernel_bpf(BPF_MAP_UPDATE_ELEM, update), "fill a twin map"));
  TRY(checked(kernel_bpf(BPF_MAP_FREEZE, attr), "freeze a twin map"));
  return {};
}

}  // namespace

long kernel_bpf(int command, abi::Attr& attr) {
  return ::syscall(SYS_bpf, command, &attr, sizeof(attr));
}

u32 Twins::hold(Fd fd) { return held_.emplace_back(std::move(fd)).get(); }

Result<u32> Twins::btf(const BtfBlob& blob) {
  if (const auto known = btf_fds_.find(blob); known != btf_fds_.end()) return known->second;
  abi::Attr attr{};
  attr.btf_load.btf = reinterpret_cast<u64>(blob->data());
  attr.btf_load.btf_size = blob->size();
  const u32 fd = hold(TRY(owned(kernel_bpf(BPF_BTF_LOAD, attr), "load twin BTF")));
  return btf_fds_[blob] = fd;
}

u32 Twins::entries_for(const MapDescription& map) {
  const runtime::MapShape& shape = map.shape;
  if (size_ == Size::exact) return shape.max_entries;
  if (map.twin == MapType::Twin::one_page) return kPageSize;
  if (map.twin == MapType::Twin::two_entries) return std::min(shape.max_entries, kFewestEntries);
  const u64 fitting = kSmallArrayBytes / round_up(std::max(shape.value_size, 1U), 8);
  const u32 small = std::max<u32>(fitting, kFewestEntries);
  if (size_ == Size::exact_arrays || shape.max_entries <= small) return shape.max_entries;
  shrank_array_ = true;
  return small;
}

Result<u32> Twins::map(const MapDescription& description) {
  const runtime::MapShape& shape = description.shape;
  abi::Attr attr{};
  abi::MapCreateAttr& create = attr.map_create;
  create.map_type = shape.type;
  create.key_size = shape.key_size;
  create.value_size = shape.value_size;
  create.max_entries = entries_for(description);
  create.map_flags = shape.flags & ~kFlagsOfNoConsequence;
  create.btf_vmlinux_value_type_id = description.btf_vmlinux_value_type_id;
  create.map_extra = shape.extra;
  description.name.copy(create.map_name, sizeof(create.map_name) - 1);
  if (description.inner) create.inner_map_fd = TRY(map(*description.inner));
  if (description.btf) {
    create.btf_fd = TRY(btf(description.btf));
    create.btf_key_type_id = description.btf_key_type_id;
    create.btf_value_type_id = description.btf_value_type_id;
  }
  const long created = kernel_bpf(BPF_MAP_CREATE, attr);
  if (created < 0) return fail_errno("the kernel refuses map '{}'", description.name);
  const u32 fd = hold(Fd(static_cast<int>(created)));
  if (description.constant_contents) TRY(fill_and_freeze(fd, *description.constant_contents));
  return fd;
}

}  // namespace xb::broker
