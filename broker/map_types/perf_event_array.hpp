#pragma once

#include "broker/map_types/row.hpp"

namespace xb::broker {

struct PerfEventElements : Elements {
  using Elements::Elements;

  Result<> lookup(const u8* /*key*/, u8* /*value*/) const override { return fail(abi::kENOTSUPP); }
  Result<> update(const u8* key, const u8* value) override {
    TRY(require_that(flags() == BPF_ANY));
    TRY(check_index(key));
    const Fd event = TRY(request_.client.copy_fd(static_cast<int>(number_in(value))));
    return targets_.perf_arrays.set(map(), number_in(key), event);
  }
  Result<> erase(const u8* key) override {
    TRY(check_index(key));
    return targets_.perf_arrays.clear(map(), number_in(key));
  }
  // Its keys are an array's, which need no memory.
  Result<> next_key(const u8* key, u8* next) const override {
    runtime::Map array = view();
    array.shape.type = BPF_MAP_TYPE_ARRAY;
    return from_runtime(runtime::next_key(array, key, next));
  }
};

constexpr MapTypeRow kPerfEventArrayType(
    {BPF_MAP_TYPE_PERF_EVENT_ARRAY, "perf_event_array", kAnyone, KeyBtf::no_btf, Holds::perf_events,
     Support::partial, "holds only PERF_COUNT_SW_BPF_OUTPUT events"},
    {}, check_fd_array<BPF_F_PRESERVE_ELEMS>, open_as<PerfEventElements>);

}  // namespace xb::broker
