#include "runtime/maps/queue.hpp"

#include <algorithm>
#include <cerrno>

#include "runtime/maps/kinds.hpp"
#include "runtime/maps/lock.hpp"

namespace xb::runtime::queue {
namespace {

struct alignas(kCacheLine) QueueHeader {
  u32 lock;
  u64 extent;  // The oldest value's place and the count, which change together.
};

// Has one place more than it may fill, so that a push overwrites nothing before it takes effect.
// A killed holder of the lock thus leaves nothing to repair.
class Ring {
 public:
  explicit Ring(const Map& map)
      : map_(map), header_(*at<QueueHeader>(map.memory, 0)), lock_(header_.lock) {
    const u64 extent = load(header_.extent);
    oldest_ = std::min(static_cast<u32>(extent), map.shape.max_entries);
    count_ = std::min(static_cast<u32>(extent >> 32), map.shape.max_entries);
  }

  [[nodiscard]] u32 count() const { return count_; }
  [[nodiscard]] u8* value(u32 age) const {
    return map_.memory + sizeof(QueueHeader) + place(age) * value_stride(map_.shape);
  }
  void keep(u32 first, u32 count) { store(header_.extent, u64{count} << 32 | place(first)); }

 private:
  [[nodiscard]] u64 place(u32 age) const {
    const u64 unwrapped = u64{oldest_} + age;
    return unwrapped > map_.shape.max_entries ? unwrapped - map_.shape.max_entries - 1 : unwrapped;
  }

  const Map& map_;
  QueueHeader& header_;
  const LockGuard lock_;
  u32 oldest_;
  u32 count_;
};

}  // namespace

u64 size(const MapShape& shape) {
  return sizeof(QueueHeader) + (u64{shape.max_entries} + 1) * value_stride(shape);
}

int xb_queue_push(const Map* map, const void* value, u64 flags) {
  if (flags != BPF_ANY && flags != BPF_EXIST) return -EINVAL;
  Ring ring(*map);
  const u32 dropped = ring.count() == map->shape.max_entries ? 1 : 0;
  if (dropped != 0 && flags != BPF_EXIST) return -E2BIG;
  store_words(ring.value(ring.count()), value, map->shape.value_size);
  ring.keep(dropped, ring.count() + 1 - dropped);
  return 0;
}

int xb_queue_get(const Map* map, void* value, bool pop) {
  Ring ring(*map);
  if (ring.count() == 0) {
    std::memset(value, 0, map->shape.value_size);
    return -ENOENT;
  }
  const bool is_stack = map->shape.type == BPF_MAP_TYPE_STACK;
  load_words(value, ring.value(is_stack ? ring.count() - 1 : 0), map->shape.value_size);
  if (pop) ring.keep(is_stack ? 0 : 1, ring.count() - 1);
  return 0;
}

}  // namespace xb::runtime::queue
