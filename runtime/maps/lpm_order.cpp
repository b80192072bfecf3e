// Walks a trie in the kernel's order.

#include <algorithm>

#include "runtime/maps/lpm_editor.hpp"

namespace xb::runtime::lpm {

// By their last addresses, and the longer one first.
bool Editor::precedes(Link first, Link second) const {
  const auto last_word = [this](Link prefix, u32 index) {
    return load(Trie::words_of(trie_.prefix(prefix))[index]) |
           free_bits(length_of(prefix), index * 64, 64);
  };
  for (u32 index = 0; index < words_in(trie_.layout.address_size); ++index) {
    const u64 left = last_word(first, index);
    const u64 right = last_word(second, index);
    if (left != right) return left < right;
  }
  return length_of(first) > length_of(second);
}

// Where the last address of `prefix` leads.
u32 Editor::last_index(Link prefix, const Level& level) const {
  const u32 word = std::min(level.start / 64, words_in(trie_.layout.address_size) - 1);
  const u64 bits = load(Trie::words_of(trie_.prefix(prefix))[word]) << level.start % 64;
  return bits >> (64 - level.width) | free_bits(length_of(prefix), level.start, level.width);
}

// Lowers `best` to the first prefix after `previous` at this level and below.
void Editor::seek(const Level& level, Link previous, bool on_path, Link& best) {
  const u32 first = on_path ? last_index(previous, level) : 0;
  u32 last = best != 0 ? last_index(best, level) : (1U << level.width) - 1;
  for (u32 index = first; index <= last; ++index) {
    const Link link = load(level.links[index]);
    if (link == 0 || link == best) continue;
    if (leads_deeper(link, level) && visits_left_ > 0) {
      --visits_left_;
      seek(level_of(link), previous, on_path && index == first, best);
    } else if (!is_node(link) && (previous == 0 || precedes(previous, link)) &&
               (best == 0 || precedes(link, best))) {
      best = link;
    }
    if (best != 0) last = last_index(best, level);
  }
}

Link Editor::successor(Link previous) {
  const Link everything = load(trie_.header().everything);
  if (prefix_pool(trie_).taken() == 0 || (previous != 0 && previous == everything)) return 0;
  // It is the one that covers `previous`, or one that covers none and so starts a chain.
  Link best = 0;
  if (previous != 0 && length_of(previous) != 0) {
    best = trie_.match(range_of(previous).address, length_of(previous) - 1);
  }
  seek(top_level(), previous, previous != 0, best);
  seek(root_level(), previous, previous != 0, best);
  return best != 0 ? best : everything;
}

}  // namespace xb::runtime::lpm
