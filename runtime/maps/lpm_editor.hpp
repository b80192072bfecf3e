#pragma once

#include "runtime/maps/lock.hpp"
#include "runtime/maps/lpm_trie.hpp"

namespace xb::runtime::lpm {

// A private copy of a prefix.
struct Range {
  Address address{};
  u32 length = 0;
};

// Holds a trie's lock, and changes or walks it. Readers go on meanwhile: after every store, each
// chain still holds every prefix that stays. A killed holder's half-done prefix is erased.
class Editor {
 public:
  explicit Editor(const Trie& trie);

  // The prefix that is exactly `range`, or 0.
  [[nodiscard]] Link find(const Range& range) const;
  [[nodiscard]] Range range_of(Link prefix) const;
  // The prefix that follows `previous` in the kernel's order, or the first for 0.
  Link successor(Link previous);

  int insert(const Range& range, const void* value);
  void replace(Link prefix, const Range& range, const void* value);
  void erase(Link prefix);

 private:
  // The root or a node: links that are indexed by `width` bits from bit `start` on.
  struct Level {
    Link* links;
    u32 start;
    u32 width;
  };

  [[nodiscard]] Level root_level() const;
  [[nodiscard]] Level level_of(Link node) const;
  [[nodiscard]] bool leads_deeper(Link link, const Level& level) const;
  [[nodiscard]] u32 length_of(Link prefix) const;
  [[nodiscard]] bool covers(Link prefix, const Address& address, u32 length) const;
  [[nodiscard]] u32 last_index(Link prefix, const Level& level) const;
  [[nodiscard]] Link cover_of(const Range& range) const;
  [[nodiscard]] Link sample_below(Link link) const;
  [[nodiscard]] bool precedes(Link first, Link second) const;

  bool make_way(const Range& range);
  Link split(Link link, Link sample, u32 start);
  Link* relink(const Range& range, Link target);
  void relink_below(Link& link, const Level& level, u32 length, Link target);
  void collapse(Link& link);
  void seek(const Level& level, Link previous, bool on_path, Link& best);
  void write_address(Prefix& prefix, const Address& address) const;

  const Trie& trie_;
  const LockGuard lock_;
  u32 visits_left_;  // A sound trie needs one for each node; garbage could go on for ever.
};

}  // namespace xb::runtime::lpm
