#pragma once

#include "runtime/maps/values.hpp"

// The layout of a longest-prefix-match map.
//
// A trie takes an address to a chain of prefixes, the longest first, that holds all those that
// match the address. The trie's root is a table indexed by the first 8 to 16 bits. Below it there
// is a node, one cache line of 16 links, only where prefixes part ways; the bits in between are
// skipped.
//
// A prefix belongs to the last node that starts within it, or else to the root, or to the top table
// if it has at most 8 bits. Where a node's own prefixes end, its chains link to the node itself,
// and go on from its `rest`. So a prefix has few links to it, however much it covers.
//
// A large IPv4 trie also keeps its answers in direct tables, indexed by 24, 16 and 8 bits.
namespace xb::runtime::lpm {

constexpr u32 kMaxAddressWords = 32;
constexpr u32 kDigitBits = 4;
constexpr u32 kFanOut = 1U << kDigitBits;
constexpr u32 kTopBits = 8;

// 0 for nothing; else a prefix's number, or a node's number and the digit that indexes it.
using Link = u32;

XB_INLINE bool is_node(Link link) { return (link & 1) != 0; }

struct alignas(kCacheLine) Node {
  Link links[kFanOut];
};

// Its address follows. It has two places for its value, so that a new one appears all at once.
struct Prefix {
  Link cover;  // What follows it on its chains, or the next free prefix.
  u16 length;
  u16 current_value;
};

enum Form : u32 {
  kPlain,
  kDirect,  // The direct tables are complete.
  kFlattening,
  // As the first release's compiled code reads it: each chain is of prefixes alone and holds the
  // top table's too, and values follow their prefix's address.
  kFlat,
};

struct Header {
  // Rises before anything is reused. A reader that sees it rise starts again.
  alignas(kCacheLine) u32 generation;
  // The prefix of length 0 is on no chain.
  Link everything;
  u32 form;
  alignas(kCacheLine) u32 lock;
  Link changing;  // The prefix that is being inserted or erased.
  u64 prefix_pool;
  u64 node_pool;
  Link replacing;    // The prefix that is getting a new value.
  u32 direct_steps;  // How far the direct tables are built.
  u32 huge_pages;    // How many have been asked for, from the direct table's start.
};
static_assert(sizeof(Header) == 2 * kCacheLine);

// An entry of the direct table of n bits is 0, or the number of the value of the longest prefix of
// n - 7 to n bits. Where there are prefixes longer than 24 bits, it is this and a link to them.
// Lookups fall back on one table of 16 bits that merges those of 16 and of 8.
constexpr u32 kGoesDeeper = 1U << 31;
constexpr u32 kDirectBits = 24;
constexpr u32 kFewestDirectEntries = 1U << 16;
constexpr u32 kMostDirectEntries = 1U << 26;  // Links leave room for kGoesDeeper.

// In `MapShape::extra`, which is never so for a client's map. The values are numbers between 0 and
// kGoesDeeper that no program writes to, so the direct tables hold the values themselves.
constexpr u64 kHoldsNumbers = 1;

struct Layout {
  XB_INLINE Layout(const MapShape& shape, bool is_flat) {
    address_size = shape.key_size - sizeof(u32);
    address_bits = address_size * 8;
    const u32 wanted_root_bits = shape.max_entries <= 256 ? 8 : shape.max_entries <= 4096 ? 12 : 16;
    root_bits = wanted_root_bits < address_bits ? wanted_root_bits : address_bits;
    digit_bits = 32 - __builtin_clz(address_bits / kDigitBits - 1);
    // Nodes are fewer than prefixes, but a killed writer can lose one.
    const u64 wanted_nodes = u64{shape.max_entries} + kFanOut;
    const u32 nameable_nodes = 1U << (31 - digit_bits);
    nodes = wanted_nodes < nameable_nodes ? wanted_nodes : nameable_nodes;
    prefixes = 1 + (shape.max_entries < nodes ? shape.max_entries : nodes);

    const u64 head_size = sizeof(Prefix) + words_in(address_size) * kWord;
    place_step = value_stride(shape);
    value_step = prefix_step = head_size + 2 * place_step;
    nodes_offset = sizeof(Header) + (sizeof(Link) << root_bits);
    prefixes_offset = nodes_offset + nodes * sizeof(Node);
    values_offset = prefixes_offset + head_size;
    top_offset = prefixes_offset + prefixes * prefix_step;
    rests_offset = top_offset + (sizeof(Link) << kTopBits);
    size = rests_offset + nodes * sizeof(Link);

    suits_direct = address_size == sizeof(u32) && shape.max_entries >= kFewestDirectEntries &&
                   shape.max_entries <= kMostDirectEntries;
    if (!suits_direct) return;
    // A direct lookup reads a value and not its prefix, so the values lie together, in few lines.
    const u64 packed_step = shape.value_size <= sizeof(u32) ? sizeof(u32) : place_step;
    direct_offset = round_up(size, kHugePageSize);
    const u64 packed_values = direct_offset + (sizeof(u32) << kDirectBits);
    short_direct_offset = packed_values + round_up(2 * prefixes * packed_step, kHugePageSize);
    const u64 packed_prefixes = short_direct_offset + 2 * (sizeof(u32) << 16) + (sizeof(u32) << 8);
    size = packed_prefixes + prefixes * head_size;
    if (is_flat) return;
    prefixes_offset = packed_prefixes;
    prefix_step = head_size;
    values_offset = packed_values;
    value_step = packed_step;
    place_step = prefixes * packed_step;
  }

  u32 address_size, address_bits, root_bits;
  u32 digit_bits;       // How many bits of a link to a node name its digit.
  u32 nodes, prefixes;  // Number 0 of each is not used.
  bool suits_direct;
  u64 prefix_step, value_step, place_step;
  u64 nodes_offset, prefixes_offset, values_offset, top_offset, rests_offset, size;
  u64 direct_offset = 0, short_direct_offset = 0;
};

}  // namespace xb::runtime::lpm
