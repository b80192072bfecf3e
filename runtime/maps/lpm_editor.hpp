#pragma once

#include "runtime/maps/lock.hpp"
#include "runtime/maps/lpm_trie.hpp"
#include "runtime/maps/pool.hpp"

namespace xb::runtime::lpm {

// A private copy of a prefix.
struct Range {
  Address address{};
  u32 length = 0;
};

// Of the `width` bits from bit `start` on, those that lie past a prefix's `length`.
u64 free_bits(u32 length, u32 start, u32 width);

inline auto prefix_pool(const Trie& trie) {
  return Pool(trie.header().prefix_pool, 1, trie.layout.prefixes,
              [&trie](u32 number) -> u32& { return trie.prefix(number << 1).cover; });
}

// Holds a trie's lock, and changes or walks it. Readers go on meanwhile: after every store, each
// chain still holds every prefix that stays. A killed holder's half-done prefix is erased.
class Editor {
 public:
  explicit Editor(const Map& map);

  // The prefix that is exactly `range`, or 0.
  [[nodiscard]] Link find(const Range& range) const;
  [[nodiscard]] Range range_of(Link prefix) const;
  // The prefix that follows `previous` in the kernel's order, or the first for 0.
  Link successor(Link previous);

  int insert(const Range& range, const void* value);
  void replace(Link prefix, const Range& range, const void* value);
  void erase(Link prefix);
  void flatten();

 private:
  // The top table, the root or a node: links that are indexed by `width` bits from bit `start` on.
  struct Level {
    Link* links;
    u32 start;
    u32 width;
    Link* link_here = nullptr;  // For a node that was reached from the root.
  };

  [[nodiscard]] Level top_level() const;
  [[nodiscard]] Level root_level() const;
  [[nodiscard]] Level level_of(Link node) const;
  [[nodiscard]] Level home_of(const Range& range) const;
  [[nodiscard]] bool leads_deeper(Link link, const Level& level) const;
  [[nodiscard]] u32 length_of(Link prefix) const;
  [[nodiscard]] bool covers(Link prefix, const Address& address, u32 length) const;
  [[nodiscard]] Link cover_of(const Range& range) const;
  [[nodiscard]] Link sample_below(Link link, const Level& level) const;
  [[nodiscard]] Link& chain_at(const Level& level, u32 index) const;
  [[nodiscard]] Link& after(Link& chain, u32 length) const;
  [[nodiscard]] Link first_cover(Link sample, const Address& address, u32 length, u32 start) const;

  void recover();
  bool make_way(const Range& range);
  bool split(Link& place, Link sample, u32 start);
  void end_chains(Link node, Link end);
  template <typename Visit>
  void for_each_place(const Range& range, Visit visit);
  template <typename Visit>
  void for_each_place_below(Link& link, const Level& level, u32 length, Visit visit);
  bool collapse(Link& link);
  void write_address(Prefix& prefix, const Address& address) const;

  // In lpm_order.cpp.
  [[nodiscard]] u32 last_index(Link prefix, const Level& level) const;
  [[nodiscard]] bool precedes(Link first, Link second) const;
  void seek(const Level& level, Link previous, bool on_path, Link& best);

  // In lpm_direct.cpp.
  [[nodiscard]] bool keeps_direct_tables() const;
  [[nodiscard]] Link link_below(const Address& block) const;
  [[nodiscard]] u32 direct_entry_for(const Address& block, u32 bits) const;
  void refresh_direct(const Range& range);
  void grow_direct();

  // In lpm_flat.cpp.
  void flatten_below(Link link, const Level& level);
  void unpack_prefixes();

  const LockGuard lock_;
  bool is_flat_;
  Trie trie_;
  u32 visits_left_;  // A sound trie needs one for each node; garbage could go on for ever.
};

}  // namespace xb::runtime::lpm
