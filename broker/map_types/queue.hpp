#pragma once

#include <limits>

#include "broker/map_types/row.hpp"
#include "runtime/maps/queue.hpp"

namespace xb::broker {

inline Result<> check_queue(const MapShape& shape) {
  TRY(check_map_flags(shape, kCommonMapFlags));
  TRY(require_that(shape.max_entries != 0 && shape.key_size == 0 && shape.value_size != 0));
  return require_that(shape.value_size <= kLargestAllocation &&
                          shape.max_entries < std::numeric_limits<u32>::max() / shape.value_size,
                      E2BIG);
}

struct QueueElements : Elements {
  using Elements::Elements;

  Result<> lookup(const u8* /*key*/, u8* value) const override {
    return from_runtime(runtime::queue::xb_queue_get(&view(), value, false));
  }
  Result<> update(const u8* /*key*/, const u8* value) override {
    return from_runtime(runtime::queue::xb_queue_push(&view(), value, flags()));
  }
  Result<> take(const u8* /*key*/, u8* value) override {
    return from_runtime(runtime::queue::xb_queue_get(&view(), value, true));
  }
};

constexpr MapTypeRow kQueueType({BPF_MAP_TYPE_QUEUE, "queue", CAP_BPF}, {}, check_queue,
                                open_as<QueueElements>);
constexpr MapTypeRow kStackType({BPF_MAP_TYPE_STACK, "stack", CAP_BPF}, {}, check_queue,
                                open_as<QueueElements>);

}  // namespace xb::broker
