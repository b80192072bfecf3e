#pragma once

#include <unordered_set>
#include <vector>

#include "base/types.hpp"

// The flows on the wire, and the tables that both sides of the race hold for them. Addresses are in
// host order.
namespace race {

using xb::u16, xb::u32, xb::u64, xb::u8;

constexpr u32 kServiceAddress = 0x0ac80101;
constexpr u16 kServicePort = 80;
constexpr u32 kRingSize = 65537;
constexpr u32 kBackends = 1024;
constexpr u32 kGateways = 16;
constexpr u32 kFirstGateway = 0x0a00000a;

// Scattered over the unicast addresses from 16.0.0.0 on, loopback excepted.
constexpr u32 address_of_flow(u32 flow) {
  u32 mixed = flow * 0x9e3779b1;
  mixed = (mixed ^ mixed >> 15) * 0x85ebca6b;
  const u32 address = 0x10000000 + static_cast<u32>(u64{mixed} * 0xcf000000 >> 32);
  return address + (address >= 0x7f000000 ? 0x01000000 : 0);
}

constexpr u32 backend_at(u32 ring_position) { return ring_position * 0x9e3779b1 % kBackends; }
constexpr u32 address_of_backend(u32 backend) { return 0x0a010001 + backend; }

struct Prefix {
  u32 address;
  u8 length;
  u8 gateway;
  bool drops;
};

// Each of the first `count` flows lies in one of them.
inline std::vector<Prefix> prefixes(u32 count) {
  // Roughly the Internet's mixture.
  constexpr u8 kLengths[] = {24, 24, 24, 24, 24, 24, 24, 24, 24, 24, 23, 23, 22, 22, 21, 20};
  std::vector<Prefix> made;
  std::unordered_set<u64> seen;
  for (u32 flow = 0; made.size() < count; ++flow) {
    const u8 length = kLengths[flow % std::size(kLengths)];
    const u32 address = address_of_flow(flow) & ~u32{0} << (32 - length);
    if (!seen.insert(u64{address} << 8 | length).second) continue;
    made.push_back({address, length, static_cast<u8>(flow % 251 % kGateways), flow % 7 == 0});
  }
  return made;
}

}  // namespace race
