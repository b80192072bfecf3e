#pragma once

#include <span>

#include "base/result.hpp"
#include "base/support.hpp"
#include "runtime/maps/map.hpp"

namespace xb::broker {

// The most that the kernel allocates for one element.
constexpr u64 kLargestAllocation = 4U << 20;

// A row of the table of map types. One with Support::none can be created, with the kernel's
// verdict, so that an object with foreign programs opens; it has no elements.
struct MapType {
  enum Trait : u32 {
    reads_and_updates_batches = 1U << 0,
    deletes_batches = 1U << 1,
    takes_elements = 1U << 2,  // Lookup-and-delete by key, singly and in batches.
    printable = 1U << 3,
    never_inner = 1U << 4,
    // The kernel checks its shape only after the caller's privilege.
    checked_late = 1U << 5,
  };
  // What BTF its key may have.
  enum class KeyBtf { any, integer, structure, absent, no_btf };
  static constexpr int kAnyone = -1;

  u32 number;
  const char* name;
  Result<> (*check)(const runtime::MapShape&);
  int capability = kAnyone;
  KeyBtf key_btf = KeyBtf::any;
  u32 traits = 0;
  Support support = Support::full;
  const char* note = "";

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
};

std::span<const MapType> map_types();
// Null if the kernel has no such type either.
const MapType* find_map_type(u32 number);

}  // namespace xb::broker
