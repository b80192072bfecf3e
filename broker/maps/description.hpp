#pragma once

#include "broker/maps/type.hpp"
#include "broker/objects/btf.hpp"
#include "runtime/maps/map.hpp"

namespace xb::broker {

// All that a verdict on a program may rest on, of one map.
struct MapDescription {
  std::string name;
  runtime::MapShape shape;
  BtfBlob btf;  // May be null.
  u32 btf_key_type_id = 0;
  u32 btf_value_type_id = 0;
  std::shared_ptr<const MapDescription> inner;  // The template of a map of maps.
  bool frozen = false;
  // For a frozen one-element array with BPF_F_RDONLY_PROG: the private snapshot of its value.
  std::shared_ptr<const Bytes> constant_contents;
  u32 btf_vmlinux_value_type_id = 0;  // For struct_ops.
  MapType::Twin twin = MapType::Twin::two_entries;
};

}  // namespace xb::broker
