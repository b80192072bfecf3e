#include <linux/rtnetlink.h>

#include <deque>

#include "runtime/maps/tests/test_map.hpp"
#include "runtime/network/helpers.hpp"
#include "runtime/network/shortcut_writer.hpp"
#include "runtime/network/shortcuts.hpp"

namespace xb::runtime::fib {
namespace {

// A few interfaces, neighbours and routes that change at random.
class RandomNetwork {
 public:
  RandomNetwork() {
    for (u32 table = 0; table < kTableCount; ++table) {
      view.tables[table] = maps_.emplace_back(kShapes[table]);
    }
  }

  void change() {
    const u32 kind = below(8);
    if (kind == 0) return change_interface();
    if (kind < 3) return change_neighbour();
    change_route();
  }

  bpf_fib_lookup question() {
    bpf_fib_lookup params{};
    std::memset(&params, 0x5a, sizeof(params));
    params.family = kInetFamily;
    params.tot_len = below(4) == 0 ? 1400 + below(3) * 50 : 64;
    params.ifindex = interface();
    params.ipv4_src = random_();
    params.ipv4_dst = destination();
    return params;
  }

  u32 below(u32 limit) { return random_() % limit; }

  Network view;

 private:
  u32 interface() { return 1 + below(3); }
  IpAddress gateway() { return {10, 0, 0, static_cast<u8>(below(3))}; }
  MacAddress mac() { return {2, 0, 0, 0, 1, static_cast<u8>(random_())}; }
  u32 destination() { return __builtin_bswap32(below(8) << 29); }

  // Erases it now and then.
  template <typename Key, typename Value>
  void put(Table table, const Key& key, const Value& value) {
    if (table != kPaths && below(6) == 0) {
      erase_element(view.tables[table], &key);
    } else {
      REQUIRE(write_element(view.tables[table], {&key, &value}) == 0);
    }
    writer_.on_change(view, table, &key);
  }

  void change_interface() {
    InterfaceEntry entry = {.mtu = 1400 + below(2) * 100, .address = mac(), .is_up = below(6) != 0};
    entry.is_in_vrf = below(12) == 0;
    entry.forwards[kIpv4] = below(8) != 0;
    entry.has_custom_rules[kIpv4] = below(6) == 0;
    put(kInterfaces, interface(), entry);
  }

  void change_neighbour() { put(kNeighbours, NeighbourKey{interface(), kIpv4, gateway()}, mac()); }

  void change_route() {
    const Route route = {.first_path = next_path_, .prefix_length = below(4)};
    const u32 count = below(4) == 0 ? 3 : 1;
    const u32 metric = below(100);
    const u8 type = count == 1 && below(8) == 0 ? RTN_BLACKHOLE : RTN_UNICAST;
    for (u32 nth = 1; nth <= count; ++nth) {
      const bool has_gateway = below(8) != 0;
      put(kPaths, next_path_++,
          Path{.interface = interface(),
               .locked_mtu = below(4) == 0 ? 1450U : 0U,
               .hash_bound = UINT32_MAX / count * nth,
               .metric = metric,
               .path_count = count,
               .type = type,
               .encapsulates = below(12) == 0,
               .gateway_family = has_gateway ? kIpv4 : kFamilies,
               .gateway = has_gateway ? gateway() : IpAddress{}});
    }
    put(main_routes(kIpv4), TestKey{route.prefix_length, destination()}, route.number());
  }

  std::deque<TestMap> maps_;
  ShortcutWriter writer_;
  std::mt19937 random_{6};
  u32 next_path_ = 1;
};

}  // namespace

TEST_CASE("a shortcut gives what the whole search gives, whatever has changed", "[routing]") {
  RandomNetwork network;
  u32 taken = 0;
  u32 wrong = 0;
  for (u32 step = 0; step < 20'000; ++step) {
    if (step % 4 == 0) network.change();
    const u32 flags = network.below(2) == 0 ? BPF_FIB_LOOKUP_DIRECT : 0;
    bpf_fib_lookup quick = network.question();
    bpf_fib_lookup expected = quick;
    prefetch_route(network.view, quick);
    if (take_shortcut(network.view, quick, flags)) {
      ++taken;
      wrong += xb_fib_search(&network.view, &expected, flags) != BPF_FIB_LKUP_RET_SUCCESS;
    }
    wrong += std::memcmp(&quick, &expected, sizeof(quick)) != 0;  // NOLINT(bugprone-*): no padding.
  }
  CHECK(wrong == 0);
  CHECK(taken > 2000);
}

}  // namespace xb::runtime::fib
