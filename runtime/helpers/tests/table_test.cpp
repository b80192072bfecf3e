#include "runtime/helpers/table.hpp"

#include <set>

#include "base/linux_bpf.hpp"
#include "base/versions/catch.hpp"

namespace xb::runtime {

TEST_CASE("each helper has one row, which says why unless it is fully supported") {
  std::set<std::string_view> names;
  for (const Helper& row : helpers()) {
    CAPTURE(row.name);
    CHECK(names.insert(row.name).second);
    CHECK((row.support == Support::full) == std::string_view(row.note).empty());
    CHECK((row.support == Support::none ? !row.xdp_symbol : row.xdp_symbol || row.skb_symbol));
    if (row.id != 0) CHECK(helper_name(row.id) == row.name);
  }
}

TEST_CASE("a helper is found only in the contexts that have it") {
  CHECK(find_helper(BPF_FUNC_xdp_adjust_head, Context::xdp) != nullptr);
  CHECK(find_helper(BPF_FUNC_xdp_adjust_head, Context::skb) == nullptr);
  CHECK(find_helper(BPF_FUNC_sk_lookup_tcp, Context::xdp) == nullptr);
  CHECK(find_helper(0, Context::xdp) == nullptr);
  CHECK(find_kfunc("bpf_dynptr_from_skb", Context::skb) != nullptr);
  CHECK(find_kfunc("bpf_dynptr_from_skb", Context::xdp) == nullptr);
  CHECK(find_kfunc("bpf_loop", Context::xdp) == nullptr);
  CHECK(helper_name(100'000).empty());
}

}  // namespace xb::runtime
