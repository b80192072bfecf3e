#pragma once

#include <bit>

#include "runtime/network/lookup.hpp"

// The hash by which a flow takes one of a route's paths. Given the namespace's seed it is the
// kernel's, from Linux 6.11 on: SipHash-2-4 over the kernel's struct of flow keys.
namespace xb::runtime::fib {

// As in the sysctl fib_multipath_hash_fields.
enum HashField : u32 {
  kSourceAddress = 1,
  kDestinationAddress = 2,
  kProtocol = 4,
  kFlowLabel = 8,
  kSourcePort = 16,
  kDestinationPort = 32,
};

// A network has no room for another table. These take the place of shortcut 0, which no route has,
// and leave its words zero that tell a lookup so.
struct HashSettings {
  static constexpr u32 kIndex = 0;
  Shortcut::Neighbour neighbour{};
  Shortcut::Link link{};
  u32 interface = 0;
  u32 seed = 0;
  std::array<u16, kFamilies> fields{};
  u32 hash_bound = 0;
};
static_assert(offsetof(HashSettings, interface) == offsetof(Shortcut, interface));
static_assert(offsetof(HashSettings, hash_bound) == offsetof(Shortcut, hash_bound));

// What tells flows apart beyond their addresses, in network order.
struct FlowDetails {
  u32 label = 0;
  u16 source_port = 0;
  u16 destination_port = 0;
  u8 protocol = 0;

  XB_INLINE static FlowDetails of(const bpf_fib_lookup& params) {
    return {params.flowinfo & __builtin_bswap32(0xfffff), params.sport, params.dport,
            params.l4_protocol};
  }
};

// Of whole words, with both halves of the key alike.
template <size_t kCount>
XB_INLINE u64 siphash(const std::array<u64, kCount>& words, u64 key) {
  u64 a = key ^ 0x736f6d6570736575;
  u64 b = key ^ 0x646f72616e646f6d;
  u64 c = key ^ 0x6c7967656e657261;
  u64 d = key ^ 0x7465646279746573;
  const auto two_rounds = [&] {
    for (int round = 0; round < 2; ++round) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  };
#pragma nounroll
  for (size_t index = 0; index <= kCount; ++index) {
    const u64 word = index < kCount ? words[index] : u64{sizeof(words)} << 56;
    d ^= word;
    two_rounds();
    a ^= word;
  }
  c ^= 0xff;
  two_rounds();
  two_rounds();
  return a ^ b ^ c ^ d;
}

template <Family family>
XB_INLINE u32 flow_hash(const Network& network, const void* source, const void* destination,
                        const FlowDetails& details) {
  const auto* settings = find_entry<kShortcuts, HashSettings>(network, HashSettings::kIndex);
  const u32 fields = load(settings->fields[family]);
  if (fields == 0) return 0;
  const auto masked = [&](HashField field, auto value) {
    return (fields & field) != 0 ? value : decltype(value){};
  };

  // Both directions of a flow hash alike: the lesser address and port come first.
  using Address = std::conditional_t<family == kIpv4, u32, IpAddress>;
  const Address from = masked(kSourceAddress, read_unaligned<Address>(source));
  const Address to = masked(kDestinationAddress, read_unaligned<Address>(destination));
  const u16 from_port = masked(kSourcePort, details.source_port);
  const u16 to_port = masked(kDestinationPort, details.destination_port);
  struct Keys {
    u16 ether_type;
    u16 protocol;
    u32 label;
    u32 tags_and_key[5];
    u16 ports[2];
    u32 icmp;
    Address addresses[2];
    u32 padding;
  };
  const Keys keys{.protocol = masked(kProtocol, details.protocol),
                  .label = family == kIpv6 ? masked(kFlowLabel, details.label) : 0,
                  .ports = {std::min(from_port, to_port), std::max(from_port, to_port)},
                  .addresses = {std::min(from, to), std::max(from, to)}};
  const u64 seed = load(settings->seed);
  return siphash(std::bit_cast<std::array<u64, sizeof(Keys) / sizeof(u64)>>(keys),
                 seed << 32 | seed);
}

}  // namespace xb::runtime::fib
