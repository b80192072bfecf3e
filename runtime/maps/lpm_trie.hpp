#pragma once

#include "runtime/maps/lpm_layout.hpp"

// Reads a longest-prefix-match map, with no lock.
namespace xb::runtime::lpm {

// Words in host order, with the address's first bit at the top of the first.
struct Address {
  u64 words[kMaxAddressWords];

  // `width` bits from bit `start` on, within one word.
  [[nodiscard]] XB_INLINE u32 bits(u32 start, u32 width) const {
    return words[start / 64] << start % 64 >> (64 - width);
  }
};

XB_INLINE Header& header_of(const Map& map) { return *at<Header>(map.memory, 0); }
XB_INLINE bool is_flat(const Map& map) { return load(header_of(map).form) == kFlat; }

// Finds the parts of one map. A link may be garbage, and still leads to the map's own memory.
struct Trie {
  XB_INLINE Trie(const Map& viewed, bool as_flat)
      : map(viewed), memory(viewed.memory), layout(viewed.shape, as_flat) {}

  [[nodiscard]] XB_INLINE Header& header() const { return *at<Header>(memory, 0); }
  [[nodiscard]] XB_INLINE Link* root() const { return at<Link>(memory, sizeof(Header)); }
  [[nodiscard]] XB_INLINE Link* top() const { return at<Link>(memory, layout.top_offset); }

  [[nodiscard]] XB_INLINE u32 node_number(Link link) const {
    const u32 number = link >> (layout.digit_bits + 1);
    return number < layout.nodes ? number : 0;
  }
  [[nodiscard]] XB_INLINE Node& node(Link link) const {
    return at<Node>(memory, layout.nodes_offset)[node_number(link)];
  }
  [[nodiscard]] XB_INLINE Link& rest(Link link) const {
    return at<Link>(memory, layout.rests_offset)[node_number(link)];
  }
  // The first bit of the digit that indexes a node.
  [[nodiscard]] XB_INLINE u32 start_of(Link link) const {
    return (link >> 1 & ((1U << layout.digit_bits) - 1)) * kDigitBits;
  }
  [[nodiscard]] XB_INLINE Link link_to_node(u32 number, u32 start) const {
    return (number << layout.digit_bits | start / kDigitBits) << 1 | 1;
  }
  // Whether `link`, found after `bits` of an address, leads down the trie and not along a chain.
  [[nodiscard]] XB_INLINE bool leads_deeper(Link link, u32 bits) const {
    return is_node(link) && start_of(link) >= bits && start_of(link) < layout.address_bits;
  }
  [[nodiscard]] XB_INLINE Link step_down(Link link, const Address& address) const {
    return load(node(link).links[address.bits(start_of(link), kDigitBits)]);
  }
  // No sound chain is longer.
  [[nodiscard]] XB_INLINE u32 longest_chain() const { return 2 * layout.address_bits; }

  [[nodiscard]] XB_INLINE u32 prefix_number(Link link) const {
    return link >> 1 < layout.prefixes ? link >> 1 : 0;
  }
  [[nodiscard]] XB_INLINE Prefix& prefix(Link link) const {
    return *at<Prefix>(memory, layout.prefixes_offset + prefix_number(link) * layout.prefix_step);
  }
  [[nodiscard]] XB_INLINE static u64* words_of(Prefix& prefix) {
    return reinterpret_cast<u64*>(&prefix + 1);
  }
  [[nodiscard]] XB_INLINE u8* value_of(Link link, u32 place) const {
    return memory + layout.values_offset + prefix_number(link) * layout.value_step +
           (place & 1) * layout.place_step;
  }
  [[nodiscard]] XB_INLINE u8* value_of(Link link) const {
    return value_of(link, load(prefix(link).current_value));
  }

  void write_value(u8* value, const void* bytes) const {
    if (layout.value_step >= kWord) return store_words(value, bytes, map.shape.value_size);
    store(*at<u32>(value, 0), tail_of(bytes, map.shape.value_size));
  }
  void read_value(void* bytes, const u8* value) const {
    if (layout.value_step >= kWord) return load_words(bytes, value, map.shape.value_size);
    const u32 word = load(*reinterpret_cast<const u32*>(value));
    std::memcpy(bytes, &word, map.shape.value_size);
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

  [[nodiscard]] XB_INLINE Link root_link(const Address& address) const {
    return load(root()[address.bits(0, layout.root_bits)]);
  }

  // The longest prefix of at most `length` bits that matches, or 0.
  [[nodiscard]] XB_INLINE Link match(const Address& address, u32 length) const {
    return match_from(root_link(address), layout.root_bits, address, length);
  }

  // The same, given the link to which the first `bits` of the address lead.
  [[nodiscard]] XB_INLINE Link match_from(Link link, u32 bits, const Address& address,
                                          u32 length) const {
    while (leads_deeper(link, bits)) {
      bits = start_of(link) + kDigitBits;
      link = step_down(link, address);
    }
    if (const Link found = first_match(link, address, length)) return found;
    const Link found = first_match(load(top()[address.bits(0, kTopBits)]), address, length);
    return found != 0 ? found : load(header().everything);
  }

  [[nodiscard]] XB_INLINE Link first_match(Link link, const Address& address, u32 length) const {
    for (u32 steps = 0; link != 0 && steps < longest_chain(); ++steps) {
      if (is_node(link)) {
        link = load(rest(link));
        continue;
      }
      Prefix& candidate = prefix(link);
      const u32 needed = load(candidate.length);
      if (needed <= length && needed <= agreement(candidate, address)) return link;
      link = load(candidate.cover);
    }
    return 0;
  }

  [[nodiscard]] XB_INLINE bool is_direct() const {
    return layout.suits_direct && load(header().form) == kDirect;
  }
  [[nodiscard]] XB_INLINE u32* fallback_table() const {
    return at<u32>(memory, layout.short_direct_offset);
  }
  // `bits` is 24, 16 or 8.
  [[nodiscard]] XB_INLINE u32* direct_table(u32 bits) const {
    if (bits == kDirectBits) return at<u32>(memory, layout.direct_offset);
    return fallback_table() + (bits == 16 ? 1U << 16 : 2U << 16);
  }
  [[nodiscard]] XB_INLINE u32& direct_slot(const Address& address, u32 bits) const {
    return direct_table(bits)[address.bits(0, bits)];
  }
  // With no branch, which traffic would make unpredictable.
  [[nodiscard]] XB_INLINE u32 direct_entry(const Address& address) const {
    const u32 entry = load(direct_slot(address, kDirectBits));
    // Slot 0 is in the cache, and stands in for a slot that is not needed.
    const u32 needed = -u32{entry == 0};
    return entry | (load(fallback_table()[address.bits(0, 16) & needed]) & needed);
  }
  [[nodiscard]] XB_INLINE bool names_value(u32 entry) const {
    return entry - 1 < 2 * layout.prefixes - 1;
  }
  [[nodiscard]] XB_INLINE u8* value_named(u32 entry) const {
    return memory + layout.values_offset + entry * layout.value_step;
  }

  const Map& map;
  u8* const memory;
  Layout layout;
};

}  // namespace xb::runtime::lpm
