#pragma once

#include "base/support.hpp"
#include "base/types.hpp"

namespace xb::broker {

// A map type's name, and who may create what with it.
struct MapTypeBasics {
  static constexpr int kAnyone = -1;
  enum class Holds : u8 { values, maps, programs, interfaces, cpus, perf_events, records, sockets };
  enum class KeyBtf : u8 { any, integer, structure, absent, no_btf };

  u32 number = 0;
  const char* name = "";
  int capability = kAnyone;
  KeyBtf key_btf = KeyBtf::any;
  Holds holds = Holds::values;
  Support support = Support::full;
  const char* note = "";
};

// Where a map type differs from the plainest.
struct MapTypeTraits {
  // How small a twin of it may be for the same verdict.
  enum class Twin : u8 { two_entries, one_page, mostly_any_size };

  Twin twin = Twin::two_entries;
  bool is_checked_late = false;   // The kernel checks its shape after the caller's privilege.
  bool takes_extra = false;       // A `map_extra` other than 0.
  bool guards_zero_seed = false;  // BPF_F_ZERO_SEED needs CAP_SYS_ADMIN.
  bool always_grows = false;      // As if it had BPF_F_NO_PREALLOC.
  bool takes_spin_lock = false;
  bool takes_timer = false;
  bool can_be_inner = true;
  bool has_size_built_in = false;  // By the verifier, unless it has BPF_F_INNER_MAP.
  bool binds_its_users = false;    // To the kind of program that it belongs to.
  bool is_one_block = false;       // It can be global data, be mapped and be hashed.
  bool is_printable = false;
  bool looks_up_values = false;  // A lookup reads the client's value, and writes none.
  bool has_batches = false;      // Of lookups and updates.
  bool deletes_batches = false;
  bool takes_batches = false;      // Of lookup-and-delete.
  bool is_of_kernel_type = false;  // Its value's type is in the kernel's own BTF.
};

// What the broker knows of a map type. Ask it, and never test the type's number. One with
// Support::none is of no use to the dataplane, and is made in the kernel.
struct MapType : MapTypeBasics, MapTypeTraits {
  [[nodiscard]] bool is_supported() const { return support != Support::none; }
  [[nodiscard]] bool is_ring_buffer() const { return holds == Holds::records; }
  [[nodiscard]] bool holds_maps() const { return holds == Holds::maps; }
  [[nodiscard]] bool holds_programs() const { return holds == Holds::programs; }
  [[nodiscard]] bool holds_interfaces() const { return holds == Holds::interfaces; }
  [[nodiscard]] bool holds_perf_events() const { return holds == Holds::perf_events; }
  [[nodiscard]] bool holds_sockets() const { return holds == Holds::sockets; }
  [[nodiscard]] bool is_redirect_target() const {
    return holds_interfaces() || holds == Holds::cpus;
  }
  // Its elements keep other things alive.
  [[nodiscard]] bool holds_references() const {
    return holds_maps() || holds_programs() || is_redirect_target();
  }
};

}  // namespace xb::broker
