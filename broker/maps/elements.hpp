#pragma once

#include "broker/bpf/request.hpp"
#include "broker/maps/map.hpp"
#include "broker/maps/references.hpp"
#include "runtime/maps/values.hpp"

namespace xb::broker {

// One call's access to the elements of a map of any type, with keys and values as the client lays
// them out.
class Elements {
 public:
  // Checks the fd's access, and for writing that the map is not frozen.
  static Result<Elements> open(const Request& request, u32 fd, Access needed);
  Elements(Elements&&) = default;
  // Waits for the programs that may still use what was replaced or erased.
  ~Elements();

  // The call's flags, of which only `allowed` may be set. They apply to all that follows.
  Result<> set_flags(u64 flags, u32 allowed);

  [[nodiscard]] const Map& map() const { return *map_; }
  [[nodiscard]] u32 key_size() const { return map_->shape().key_size; }
  [[nodiscard]] u64 value_size() const { return value_size_; }
  [[nodiscard]] runtime::Slice slice() const { return slice_; }
  [[nodiscard]] u64 flags() const { return flags_; }

  // A bloom filter reads `value` and does not write it.
  Result<> lookup(const u8* key, u8* value) const;
  Result<> update(const u8* key, const u8* value);
  Result<> erase(const u8* key);
  Result<> take(const u8* key, u8* value);
  Result<> next_key(const u8* key, u8* next) const;

 private:
  Elements(const Request& request, std::shared_ptr<Map> map);
  Result<> update_stream(const u8* key, const u8* value);
  Result<> displace(Result<ElementTarget> old);
  u32 caller_cpu();

  const Request& request_;
  std::shared_ptr<Map> map_;
  std::shared_lock<std::shared_mutex> writing_;
  runtime::Structure structure_;
  u64 flags_ = 0;
  runtime::Slice slice_;
  u64 value_size_ = 0;
  u64 updates_ = 0;
  std::optional<u32> caller_cpu_;
  std::vector<ElementTarget> displaced_;
};

}  // namespace xb::broker
