#pragma once

#include <shared_mutex>

#include "broker/bpf/request.hpp"
#include "broker/kernel/sharing.hpp"
#include "broker/ports/client_sockets.hpp"
#include "broker/ports/ports.hpp"
#include "runtime/maps/elements.hpp"

namespace xb::broker {

// The parts that hold what an element can name.
struct ElementTargets {
  Publisher& publisher;
  Networks& networks;
  Ports& ports;
  PerfArrays& perf_arrays;
  Sharing& sharing;
  ClientSockets& client_sockets;
};

// How a command on elements fails if the map has moved to the kernel. No client sees it.
constexpr int kMapHasMoved = EREMOTE;

// One call's access to the elements of a map, with keys and values as the client lays them out. It
// serves a map with keys and plain values; other types override what differs.
class Elements {
 public:
  Elements(const Request& request, const ElementTargets& targets, std::shared_ptr<Map> map);
  virtual ~Elements();

  // For writing, checks that the map is not frozen, and keeps it so.
  Result<> begin(Access needed);
  // The call's flags, of which only `allowed` may be set. They apply to all that follows.
  Result<> set_flags(u64 flags, u32 allowed);

  [[nodiscard]] const Map& map() const { return *map_; }
  [[nodiscard]] u32 key_size() const { return shape().key_size; }
  [[nodiscard]] u64 value_size() const { return value_size_; }
  [[nodiscard]] runtime::Slice slice() const { return slice_; }
  [[nodiscard]] u64 flags() const { return flags_; }

  // Each change goes through one of these, which keep a mirrored map's half equal to it.
  Result<> write(const u8* key, const u8* value);
  Result<> remove(const u8* key, u8* taken_value = nullptr);

  virtual Result<> lookup(const u8* key, u8* value) const;
  virtual Result<> next_key(const u8* key, u8* next) const;

 protected:
  virtual Result<> update(const u8* key, const u8* value);
  virtual Result<> erase(const u8* key);
  virtual Result<> take(const u8* /*key*/, u8* /*value*/) { return fail(abi::kENOTSUPP); }

  [[nodiscard]] const runtime::Map& view() const { return map_->view(); }
  [[nodiscard]] const runtime::MapShape& shape() const { return map_->shape(); }
  static u32 number_in(const u8* bytes) { return runtime::read_unaligned<u32>(bytes); }
  // E2BIG for an index past the end.
  [[nodiscard]] Result<> check_index(const u8* key) const;
  static Result<> from_runtime(int returned) {
    return returned == 0 ? Result<>() : fail(-returned);
  }

  const Request& request_;
  const ElementTargets& targets_;
  std::shared_ptr<Map> map_;

 private:
  std::shared_lock<std::shared_mutex> writing_;
  u64 flags_ = 0;
  runtime::Slice slice_;
  u64 value_size_ = 0;
  u64 updates_ = 0;
  std::optional<u32> caller_cpu_;
};

}  // namespace xb::broker
