#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include <algorithm>

#include "base/fd.hpp"
#include "broker/maps/btf_fields.hpp"
#include "fuzz/target.hpp"

// As in the broker, only what the kernel has accepted is parsed.
void xb::fuzz::try_btf(ByteView input) {
  ::libbpf_set_print(nullptr);
  const int loaded = ::bpf_btf_load(input.data(), input.size(), nullptr);
  require(loaded != -EPERM || ::geteuid() == 0);
  if (!Fd(loaded)) return;
  ::btf* types = ::btf__new(input.data(), input.size());
  if (types == nullptr) return;
  for (u32 id = 0; id <= std::min(::btf__type_cnt(types), 64U); ++id) {
    const auto size = static_cast<u32>(::btf__resolve_size(types, id));
    const runtime::MapShape shape{.type = BPF_MAP_TYPE_HASH, .key_size = size, .value_size = size};
    const Result<broker::SpecialFields> fields =
        broker::inspect_btf(types, broker::MapType{}, shape, id, id);
    if (!fields) continue;
    for (const i32 offset : {fields->spin_lock_offset, fields->timer_offset}) {
      require(offset == runtime::kNoField || static_cast<u32>(offset) < size);
    }
    (void)broker::check_key_btf(types, broker::MapType{}, shape, id, id);
  }
  ::btf__free(types);
}
