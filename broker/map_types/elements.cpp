#include "broker/map_types/elements.hpp"

namespace xb::broker {

using runtime::Slice;

Elements::Elements(const Request& request, const ElementTargets& targets, std::shared_ptr<Map> map)
    : request_(request), targets_(targets), map_(std::move(map)) {
  slice_.kind = is_per_cpu(shape()) ? Slice::each : Slice::one;
  value_size_ = is_per_cpu(shape()) ? value_stride(shape()) * shape().cpus : shape().value_size;
}

Elements::~Elements() {
  if (updates_ > 0) map_->count_updates(updates_);
}

Result<> Elements::begin(Access needed) {
  if (needed != Access::read) writing_ = TRY(map_->begin_writing());
  if (map_->way() == Map::Way::moved) return fail(kMapHasMoved);
  const std::string& why = map_->definition().why_unsupported;
  if (why.empty()) return {};
  return fail(EOPNOTSUPP, "map '{}' has no elements under the broker: {}", map_->name(), why);
}

Result<> Elements::set_flags(u64 flags, u32 allowed) {
  const runtime::MapShape& shape = map_->shape();
  constexpr u64 kCpuFlags = abi::kElementCpu | abi::kElementAllCpus;
  const u32 cpu = flags >> 32;
  const u64 cpu_flags = flags & kCpuFlags;
  if ((static_cast<u32>(flags) & ~allowed) != 0) return fail(EINVAL);
  if ((flags & BPF_F_LOCK) != 0 && shape.spin_lock_offset == runtime::kNoField) return fail(EINVAL);
  if (cpu != 0 && (flags & abi::kElementCpu) == 0) return fail(EINVAL);
  flags_ = static_cast<u32>(flags) & ~kCpuFlags;
  if (cpu_flags == 0) return {};
  if (!is_per_cpu(shape) || cpu_flags == kCpuFlags) return fail(EINVAL);
  if (cpu >= shape.cpus) return fail(ERANGE);
  slice_ = {cpu_flags == abi::kElementCpu ? Slice::one : Slice::all, cpu};
  value_size_ = shape.value_size;
  return {};
}

Result<> Elements::check_index(const u8* key) const {
  return number_in(key) < shape().max_entries ? Result<>() : fail(E2BIG);
}

Result<> Elements::write(const u8* key, const u8* value) {
  if (map_->way() != Map::Way::mirrored) return update(key, value);
  return targets_.sharing.mirror(*map_, key, false, [&] { return update(key, value); });
}

Result<> Elements::remove(const u8* key, u8* taken_value) {
  const auto change = [&] { return taken_value != nullptr ? take(key, taken_value) : erase(key); };
  if (map_->way() != Map::Way::mirrored) return change();
  return targets_.sharing.mirror(*map_, key, true, change);
}

Result<> Elements::lookup(const u8* key, u8* value) const {
  return from_runtime(runtime::read_element(view(), key, value, slice_, flags_));
}

Result<> Elements::update(const u8* key, const u8* value) {
  if (!caller_cpu_) caller_cpu_ = is_lru(shape()) ? request_.client.cpu() : 0;
  ++updates_;
  return from_runtime(runtime::write_element(view(), {key, value, flags_, *caller_cpu_, slice_}));
}

Result<> Elements::erase(const u8* key) {
  return from_runtime(runtime::erase_element(view(), key));
}

Result<> Elements::next_key(const u8* key, u8* next) const {
  return from_runtime(runtime::next_key(view(), key, next));
}

}  // namespace xb::broker
