#pragma once
#include <linux/capability.h>

#include "broker/map_types/elements.hpp"

namespace xb::broker {

using runtime::MapShape;
using Holds = MapType::Holds;
using KeyBtf = MapType::KeyBtf;
using Twin = MapType::Twin;
constexpr int kAnyone = MapType::kAnyone;

template <typename T>
std::unique_ptr<Elements> open_as(const Request& request, const ElementTargets& targets,
                                  std::shared_ptr<Map> map) {
  return std::make_unique<T>(request, targets, std::move(map));
}

// A map type, with the kernel's checks of a new map's shape, and the way to its elements.
struct MapTypeRow : MapType {
  using Check = Result<> (*)(const MapShape&);
  using Open = decltype(&open_as<Elements>);

  constexpr MapTypeRow(MapTypeBasics basics, MapTypeTraits traits, Check check,
                       Open open = open_as<Elements>, Check check_first = nullptr)
      : MapType{basics, traits}, check(check), open(open), check_first(check_first) {}

  Check check;
  Open open;
  Check check_first;  // What the kernel checks early, of a type that it checks late. May be null.
};

// The kernel's limits, which clients may rely on.
constexpr u64 kLargestAllocation = 4U << 20;  // For one element.
constexpr u32 kLargestPerCpuValue = 32U << 10;
constexpr u32 kMostHashEntries = 1U << 27;

constexpr u32 kFdAccessFlags = BPF_F_RDONLY | BPF_F_WRONLY;
constexpr u32 kProgramAccessFlags = BPF_F_RDONLY_PROG | BPF_F_WRONLY_PROG;
constexpr u32 kCommonMapFlags = BPF_F_NUMA_NODE | kFdAccessFlags | kProgramAccessFlags;

inline Result<> require_that(bool holds, int error = EINVAL) {
  if (!holds) return fail(error);
  return {};
}

inline bool has_flag(const MapShape& shape, u32 flag) { return (shape.flags & flag) != 0; }

inline Result<> check_map_flags(const MapShape& shape, u32 allowed) {
  return require_that((shape.flags & ~allowed) == 0 &&
                      (shape.flags & kProgramAccessFlags) != kProgramAccessFlags);
}

inline Result<> check_indexed(const MapShape& shape, u32 allowed_flags) {
  TRY(check_map_flags(shape, allowed_flags));
  return require_that(shape.max_entries != 0 && shape.key_size == sizeof(u32) &&
                      shape.value_size != 0);
}

template <u32 kMoreFlags = 0>
Result<> check_fd_array(const MapShape& shape) {
  TRY(check_indexed(shape, BPF_F_NUMA_NODE | kFdAccessFlags | kMoreFlags));
  return require_that(shape.value_size == sizeof(u32));
}

}  // namespace xb::broker
