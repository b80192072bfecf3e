#pragma once

#include "runtime/maps/values.hpp"

// The layout of a longest-prefix-match map.
//
// Each prefix links to the longest other one that covers it. A trie takes an address to a prefix
// whose chain holds all those that match the address, so the first match on that chain is the
// longest. The trie's root is a table indexed by the first 8 to 16 bits. Below it there is a node,
// one cache line of 16 links, only where prefixes part ways; the bits in between are skipped.
namespace xb::runtime::lpm {

constexpr u32 kMaxAddressWords = 32;
constexpr u32 kDigitBits = 4;
constexpr u32 kFanOut = 1U << kDigitBits;

// 0 for nothing; else a prefix's number, or a node's number and the digit that indexes it.
using Link = u32;

struct alignas(kCacheLine) Node {
  Link links[kFanOut];
};

// Its address follows, and then two places for its value, so that a new one appears all at once.
struct Prefix {
  Link cover;  // Or the next free prefix.
  u16 length;
  u16 current_value;
};

struct Header {
  // Rises before anything is reused. A reader that sees it rise starts again.
  alignas(kCacheLine) u32 generation;
  // The prefix of length 0 is on no chain, so that it comes and goes without touching the others.
  Link everything;
  alignas(kCacheLine) u32 lock;
  Link changing;  // The prefix that is being inserted or erased.
  u64 prefix_pool;
  u64 node_pool;
};

// Words in host order, with the address's first bit at the top of the first.
struct Address {
  u64 words[kMaxAddressWords];

  // `width` bits from bit `start` on, within one word.
  [[nodiscard]] XB_INLINE u32 bits(u32 start, u32 width) const {
    return words[start / 64] << start % 64 >> (64 - width);
  }
};

struct Layout {
  XB_INLINE explicit Layout(const MapShape& shape) {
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
    value_offset = sizeof(Prefix) + words_in(address_size) * kWord;
    value_step = value_stride(shape);
    prefix_step = value_offset + 2 * value_step;
    nodes_offset = sizeof(Header) + (sizeof(Link) << root_bits);
    prefixes_offset = nodes_offset + nodes * sizeof(Node);
    size = prefixes_offset + prefixes * prefix_step;
  }

  u32 address_size, address_bits, root_bits;
  u32 digit_bits;       // How many bits of a link to a node name its digit.
  u32 nodes, prefixes;  // Number 0 of each is not used.
  u64 value_offset, value_step, prefix_step, nodes_offset, prefixes_offset, size;
};

XB_INLINE bool is_node(Link link) { return (link & 1) != 0; }

// Finds the parts of one map. A link may be garbage, and still leads to the map's own memory.
struct Trie {
  XB_INLINE explicit Trie(const Map& viewed)
      : map(viewed), memory(viewed.memory), layout(viewed.shape) {}

  [[nodiscard]] XB_INLINE Header& header() const { return *at<Header>(memory, 0); }
  [[nodiscard]] XB_INLINE Link* root() const { return at<Link>(memory, sizeof(Header)); }

  [[nodiscard]] XB_INLINE u32 node_number(Link link) const {
    return link >> (layout.digit_bits + 1);
  }
  [[nodiscard]] XB_INLINE Node& node(u32 number) const {
    return at<Node>(memory, layout.nodes_offset)[number < layout.nodes ? number : 0];
  }
  // The first bit of the digit that indexes a node.
  [[nodiscard]] XB_INLINE u32 start_of(Link link) const {
    return (link >> 1 & ((1U << layout.digit_bits) - 1)) * kDigitBits;
  }

  [[nodiscard]] XB_INLINE Prefix& prefix(Link link) const {
    const u32 number = link >> 1 < layout.prefixes ? link >> 1 : 0;
    return *at<Prefix>(memory, layout.prefixes_offset + number * layout.prefix_step);
  }
  [[nodiscard]] XB_INLINE static u64* words_of(Prefix& prefix) {
    return reinterpret_cast<u64*>(&prefix + 1);
  }
  [[nodiscard]] XB_INLINE u8* value_of(Prefix& prefix, u32 place) const {
    return reinterpret_cast<u8*>(&prefix) + layout.value_offset + (place & 1) * layout.value_step;
  }

  XB_INLINE void read_key(const void* key, Address& address) const {
    const u8* bytes = static_cast<const u8*>(key) + sizeof(u32);
    for_each_word(bytes, layout.address_size, [&address](u64 index, u64 word) {
      address.words[index] = __builtin_bswap64(word);
    });
  }

  // For how many bits the two agree, whatever the prefix's length.
  [[nodiscard]] XB_INLINE u32 agreement(Prefix& prefix, const Address& address) const {
    const u32 words = words_in(layout.address_size);
    for (u32 index = 0; index < words; ++index) {
      const u64 difference = load(words_of(prefix)[index]) ^ address.words[index];
      if (difference != 0) return index * 64 + __builtin_clzll(difference);
    }
    return words * 64;
  }

  // The longest prefix of at most `length` bits that matches, or 0.
  [[nodiscard]] XB_INLINE Link match(const Address& address, u32 length) const {
    const Link link = match_on_chain(address, length);
    return link != 0 ? link : load(header().everything);
  }

  [[nodiscard]] XB_INLINE Link match_on_chain(const Address& address, u32 length) const {
    Link link = load(root()[address.bits(0, layout.root_bits)]);
    for (u32 start = layout.root_bits; is_node(link); start += kDigitBits) {
      if (start >= layout.address_bits || start_of(link) >= layout.address_bits) return 0;
      link = load(node(node_number(link)).links[address.bits(start_of(link), kDigitBits)]);
    }
    for (u32 steps = 0; link != 0 && steps <= layout.address_bits; ++steps) {
      Prefix& candidate = prefix(link);
      const u32 needed = load(candidate.length);
      if (needed <= length && needed <= agreement(candidate, address)) return link;
      link = load(candidate.cover);
    }
    return 0;
  }

  const Map& map;
  u8* const memory;
  const Layout layout;
};

}  // namespace xb::runtime::lpm
