#include "jit/analyse/map_shapes.hpp"

#include <bit>

#include "runtime/maps/kinds.hpp"

namespace xb::jit {
namespace {

using runtime::MapShape;

template <typename Visit>
void for_each_index(u64 bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<u32>(std::countr_zero(bits)));
}

Regions values_of_shape(const MapShape& shape) {
  return runtime::is_per_cpu(shape) ? region::kLocalValue : region::kSharedValue;
}

}  // namespace

CommonShape::CommonShape(const Fact& map, const protocol::CompileJob& job) {
  if (!map.may_be(region::kAnyMap) || !map.maps) return;
  bool first = true;
  const auto include = [&](const Words& words) {
    for (size_t index = 0; index < words.size(); ++index) {
      words_[index] = first || words_[index] == words[index] ? words[index] : std::nullopt;
    }
    first = false;
  };
  for_each_index(map.maps->named, [&](u32 index) { include(words_of(job.maps[index].shape)); });
  for_each_index(map.maps->inside,
                 [&](u32 index) { include(words_of_template(*job.maps[index].inner)); });
}

CommonShape::Words CommonShape::words_of(const MapShape& shape) {
  const auto plain = std::bit_cast<std::array<u32, std::tuple_size_v<Words>>>(shape);
  Words words;
  std::copy(plain.begin(), plain.end(), words.begin());
  return words;
}

// The kernel compares the number of entries only for arrays that have not opted out.
CommonShape::Words CommonShape::words_of_template(const MapShape& inner) {
  Words words = words_of(inner);
  const bool is_array = inner.type == BPF_MAP_TYPE_ARRAY || inner.type == BPF_MAP_TYPE_PERCPU_ARRAY;
  if (!is_array || (inner.flags & BPF_F_INNER_MAP) != 0) {
    words[offsetof(MapShape, max_entries) / sizeof(u32)].reset();
  }
  words[offsetof(MapShape, extra) / sizeof(u32)].reset();
  words[offsetof(MapShape, extra) / sizeof(u32) + 1].reset();
  return words;
}

std::optional<u32> CommonShape::word_at(u64 offset) const {
  if (offset >= sizeof(MapShape) || offset % sizeof(u32) != 0) return std::nullopt;
  return words_[offset / sizeof(u32)];
}

std::optional<u32> CommonShape::type() const { return word_at(offsetof(MapShape, type)); }
std::optional<u32> CommonShape::key_size() const { return word_at(offsetof(MapShape, key_size)); }
std::optional<u32> CommonShape::value_size() const {
  return word_at(offsetof(MapShape, value_size));
}

std::optional<u32> only_map(const Fact& map) {
  if (map.pointers() != region::kMap || !map.maps || !std::has_single_bit(map.maps->named)) {
    return std::nullopt;
  }
  return std::countr_zero(map.maps->named);
}

Regions values_of(const protocol::CompiledMap& map) {
  return map.constant_contents ? region::kConstantValue : values_of_shape(map.shape);
}

Fact lookup_result(const Fact& map, const protocol::CompileJob& job) {
  Fact result{.regions = region::kScalar, .constant = 0};
  if (!map.may_be(region::kAnyMap)) return result;
  if (!map.maps) return {.regions = region::kScalar | region::kAnyValue | region::kInnerMap};
  for_each_index(map.maps->named, [&](u32 index) {
    const protocol::CompiledMap& named = job.maps[index];
    result.join(named.inner
                    ? Fact{.regions = region::kInnerMap, .maps = MapSet{.inside = u64{1} << index}}
                    : Fact{.regions = values_of(named)});
  });
  for_each_index(map.maps->inside,
                 [&](u32 index) { result.regions |= values_of_shape(*job.maps[index].inner); });
  return result;
}

}  // namespace xb::jit
