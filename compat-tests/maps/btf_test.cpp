#include "base/files.hpp"
#include "compat-tests/maps/specs.hpp"
#include "compat-tests/maps/value_types.hpp"

namespace compat {

TEST_CASE("BTF for a key and value is checked, and its special fields found, as by Linux") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const ValueTypes types;
  const Handle inner = create_array();
  const auto observe = [&](const MapSpec& spec, const std::string& key, const std::string& value) {
    const std::string what = spec_text(spec) + key + " to " + value;
    const Handle map = create_map(types.typed(spec, key, value));
    transcript.observe(what, map);
    if (!map.ok() || !is_one_of(spec.type, {BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_HASH})) return;
    Bytes contents(64, 0xff);
    transcript.observe(what + " locked", update(map, u64{0}, contents, BPF_F_LOCK));
    transcript.observe(what + " updated", update(map, u64{0}, contents));
    lookup(map, u64{0}, contents.data());
    transcript.observe(what + " read", contents);
    transcript.observe(what + " frozen", freeze(map));
  };

  for (const u32 type : kSupportedTypes) {
    const MapSpec spec = valid_spec(type, inner);
    for (const char* key : {"void", "int", "alias", "enum", "prefix"}) observe(spec, key, "int");
    const char* key = is_keyless(type) ? "void" : type == BPF_MAP_TYPE_LPM_TRIE ? "prefix" : "int";
    for (const char* value : {"locked", "timed"}) observe(spec, key, value);
  }
  for (const ValueTypes::Type& value : types.types) {
    observe({.type = BPF_MAP_TYPE_HASH}, "int", value.name);
    observe({.type = BPF_MAP_TYPE_ARRAY, .max_entries = 1}, "void", value.name);
    observe({.type = BPF_MAP_TYPE_ARRAY, .flags = BPF_F_RDONLY_PROG}, "int", value.name);
  }
}

TEST_CASE("BTF must exist and have the map's sizes") {
  const ValueTypes types;
  const MapSpec good = types.typed({}, "int", "u64");
  const auto changed = [&](auto change) {
    MapSpec spec = good;
    change(spec);
    return create_map(spec);
  };
  const Handle map = create_map(good);
  CHECK(info_of<bpf_map_info>(map).btf_value_type_id == good.btf_value_type);
  CHECK_THAT(changed([](MapSpec& spec) { spec.key_size = 8; }), FailsWith(EINVAL));
  CHECK_THAT(changed([](MapSpec& spec) { spec.value_size = 4; }), FailsWith(EINVAL));
  CHECK_THAT(changed([](MapSpec& spec) { spec.btf_value_type = 9999; }), FailsWith(EINVAL));
  CHECK_THAT(changed([](MapSpec& spec) { spec.btf = 900; }), FailsWith(EBADF));
  CHECK_THAT(changed([&](MapSpec& spec) { spec.btf = map; }), FailsWith(EINVAL));
}

TEST_CASE("a pinned map prints as on Linux") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const ValueTypes types;
  const PrivateBpffs bpffs;
  Dice dice(1);
  int pins = 0;
  const auto observe = [&](const MapSpec& spec, const Bytes& value) {
    const Handle map = create_map(spec);
    must(update(map, u64{0}, value), "update");
    const std::string path = bpffs / std::to_string(pins++);
    must(pin(map, path), "pin");
    const auto text = xb::read_file(path);
    transcript.observe(spec_text(spec), text ? *text : errno_name(text.error().code));
  };
  const auto random_values = [&] { return dice.bytes(64 * xb::possible_cpus()); };

  for (const u32 type : {BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_HASH,
                         BPF_MAP_TYPE_LRU_PERCPU_HASH}) {
    observe(types.typed({.type = type, .max_entries = 2}, "int", "motley"), random_values());
  }
  const Bytes plain = from_hex(
      "0100000000000000 01000000 05000000 41420043 61620063"
      "ffffffff 00000000 00000000 01780000");
  observe(types.typed({}, "prefix", "motley"), plain);
  observe(types.typed({}, "enum", "locked"), random_values());
  observe(types.typed({.type = BPF_MAP_TYPE_ARRAY, .max_entries = 1}, "void", "section"), plain);
  observe(types.typed(valid_spec(BPF_MAP_TYPE_LPM_TRIE), "prefix", "int"), plain);
  observe({}, plain);
}

}  // namespace compat
