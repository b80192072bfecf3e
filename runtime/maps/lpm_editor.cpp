#include "runtime/maps/lpm_editor.hpp"

#include <algorithm>
#include <cerrno>

#include "runtime/maps/pool.hpp"

namespace xb::runtime::lpm {
namespace {

auto prefix_pool(const Trie& trie) {
  return Pool(trie.header().prefix_pool, 1, trie.layout.prefixes,
              [&trie](u32 number) -> u32& { return trie.prefix(number << 1).cover; });
}

auto node_pool(const Trie& trie) {
  return Pool(trie.header().node_pool, 1, trie.layout.nodes,
              [&trie](u32 number) -> u32& { return trie.node(number).links[0]; });
}

// Of the `width` bits from bit `start` on, those that lie past a prefix's `length`.
u64 free_bits(u32 length, u32 start, u32 width) {
  const u32 count = start + width - std::clamp(length, start, start + width);
  return count == 64 ? ~u64{0} : (u64{1} << count) - 1;
}

void set_digit(Address& address, u32 start, u32 digit) {
  const u32 shift = 64 - kDigitBits - start % 64;
  u64& word = address.words[start / 64];
  word = (word & ~(u64{kFanOut - 1} << shift)) | u64{digit} << shift;
}

}  // namespace

Editor::Editor(const Trie& trie)
    : trie_(trie), lock_(trie.header().lock), visits_left_(2 * trie.layout.nodes) {
  if (!lock_.taken_over()) return;
  const Link changing = load(trie.header().changing);
  if (changing != 0 && changing >> 1 != prefix_pool(trie).next()) erase(changing);
  store(trie.header().changing, 0);
}

Editor::Level Editor::root_level() const { return {trie_.root(), 0, trie_.layout.root_bits}; }

Editor::Level Editor::level_of(Link node) const {
  return {trie_.node(trie_.node_number(node)).links, trie_.start_of(node), kDigitBits};
}

// Every walk follows only such links, and so ends.
bool Editor::leads_deeper(Link link, const Level& level) const {
  return is_node(link) && trie_.start_of(link) >= level.start + level.width;
}

u32 Editor::length_of(Link prefix) const {
  return std::min<u32>(load(trie_.prefix(prefix).length), trie_.layout.address_bits);
}

bool Editor::covers(Link prefix, const Address& address, u32 length) const {
  return length_of(prefix) <= std::min(length, trie_.agreement(trie_.prefix(prefix), address));
}

Range Editor::range_of(Link prefix) const {
  Range range{.length = length_of(prefix)};
  for (u32 index = 0; index < words_in(trie_.layout.address_size); ++index) {
    range.address.words[index] = load(Trie::words_of(trie_.prefix(prefix))[index]);
  }
  return range;
}

void Editor::write_address(Prefix& prefix, const Address& address) const {
  for (u32 index = 0; index < words_in(trie_.layout.address_size); ++index) {
    store(Trie::words_of(prefix)[index], address.words[index]);
  }
}

Link Editor::find(const Range& range) const {
  const Link link = trie_.match(range.address, range.length);
  return link != 0 && length_of(link) == range.length ? link : 0;
}

Link Editor::cover_of(const Range& range) const {
  return range.length != 0 ? trie_.match_on_chain(range.address, range.length - 1) : 0;
}

// A longest prefix under `link`. It shows the bits that the nodes on the way skip.
Link Editor::sample_below(Link link) const {
  while (is_node(link)) {
    const Level level = level_of(link);
    link = 0;
    for (u32 index = 0; index < kFanOut && !is_node(link); ++index) {
      const Link other = load(level.links[index]);
      if (leads_deeper(other, level)) link = other;
      if (other == 0 || is_node(other)) continue;
      if (link == 0 || length_of(other) > length_of(link)) link = other;
    }
  }
  return link;
}

// A new node at bit `start` that leads every address where `link` led it.
Link Editor::split(Link link, Link sample, u32 start) {
  auto pool = node_pool(trie_);
  const u32 number = pool.next();
  if (number == 0) return 0;
  pool.take();
  Address address = range_of(sample).address;
  const u32 own_digit = address.bits(start, kDigitBits);
  for (u32 digit = 0; digit < kFanOut; ++digit) {
    set_digit(address, start, digit);
    Link target = digit == own_digit ? link : sample;
    for (u32 steps = 0; digit != own_digit && steps <= trie_.layout.address_bits; ++steps) {
      if (target == 0 || covers(target, address, start + kDigitBits)) break;
      target = load(trie_.prefix(target).cover);
    }
    store(trie_.node(number).links[digit], target);
  }
  return (number << trie_.layout.digit_bits | start / kDigitBits) << 1 | 1;
}

// Adds the node at which `range` parts ways with the prefixes around it, if it needs one.
bool Editor::make_way(const Range& range) {
  for (Level level = root_level(); range.length > level.start + level.width;) {
    Link& place = level.links[range.address.bits(level.start, level.width)];
    const Link link = load(place);
    const Link sample = sample_below(link);
    if (sample == 0) break;
    const u32 shared = is_node(link) ? trie_.start_of(link) : length_of(sample);
    const u32 agreement = trie_.agreement(trie_.prefix(sample), range.address);
    if (agreement < std::min(shared, range.length)) {
      const Link node = split(link, sample, agreement / kDigitBits * kDigitBits);
      if (node != 0) store(place, node);
      return node != 0;
    }
    if (!leads_deeper(link, level)) break;
    level = level_of(link);
  }
  return true;
}

// In every chain under `link`, what follows the prefixes longer than `length` becomes `target`.
void Editor::relink_below(Link& link, const Level& level, u32 length, Link target) {
  Link current = load(link);
  if (is_node(current)) {
    if (!leads_deeper(current, level) || visits_left_ == 0) return;
    --visits_left_;
    const Level below = level_of(current);
    for (u32 index = 0; index < kFanOut; ++index) {
      relink_below(below.links[index], below, length, target);
    }
    return;
  }
  Link* place = &link;
  for (u32 steps = 0; current != 0 && length_of(current) > length; ++steps) {
    if (steps > trie_.layout.address_bits) return;
    place = &trie_.prefix(current).cover;
    current = load(*place);
  }
  if (current != target) store(*place, target);
}

// Puts `target` in the place of `range` in every chain that runs through it. Returns the link to
// the last node on the way there, or null.
Link* Editor::relink(const Range& range, Link target) {
  if (range.length == 0) {
    store(trie_.header().everything, target);
    return nullptr;
  }
  Level level = root_level();
  Link* last_node = nullptr;
  while (range.length > level.start + level.width) {
    Link& place = level.links[range.address.bits(level.start, level.width)];
    const Link link = load(place);
    if (!leads_deeper(link, level) || trie_.start_of(link) >= range.length) break;
    last_node = &place;
    level = level_of(link);
  }
  const u32 spread = free_bits(range.length, level.start, level.width);
  const u32 first = range.address.bits(level.start, level.width) & ~spread;
  for (u32 index = first; index <= (first | spread); ++index) {
    relink_below(level.links[index], level, range.length, target);
  }
  return last_node;
}

// Takes out a node at which no prefixes part ways any more.
void Editor::collapse(Link& link) {
  const Link node = load(link);
  const Link sample = sample_below(node);
  const Range deepest = range_of(sample);
  const Level level = level_of(node);
  Link heir = sample;
  for (u32 index = 0; index < kFanOut; ++index) {
    const Link other = load(level.links[index]);
    if (is_node(other)) {
      if (is_node(heir)) return;
      heir = other;
    } else if (other != 0 && !covers(other, deepest.address, deepest.length)) {
      return;
    }
  }
  store(link, heir);
  add(trie_.header().generation, 1);
  node_pool(trie_).give_back(trie_.node_number(node));
}

int Editor::insert(const Range& range, const void* value) {
  auto pool = prefix_pool(trie_);
  if (pool.taken() >= trie_.map.shape.max_entries) return -ENOSPC;
  const Link link = pool.next() << 1;
  if (link == 0 || !make_way(range)) return -ENOMEM;

  // `cover` is the pool's until the prefix is taken, so it is written last.
  Prefix& prefix = trie_.prefix(link);
  store(prefix.length, range.length);
  write_address(prefix, range.address);
  store_words(trie_.value_of(prefix, load(prefix.current_value)), value,
              trie_.map.shape.value_size);
  store(trie_.header().changing, link);
  pool.take();
  store(prefix.cover, cover_of(range));
  relink(range, link);
  store(trie_.header().changing, 0);
  return 0;
}

void Editor::replace(Link prefix, const Range& range, const void* value) {
  Prefix& replaced = trie_.prefix(prefix);
  const u32 other_place = load(replaced.current_value) ^ 1;
  add(trie_.header().generation, 1);
  store_words(trie_.value_of(replaced, other_place), value, trie_.map.shape.value_size);
  write_address(replaced, range.address);  // The bits past its length are read back too.
  store(replaced.current_value, other_place);
}

// Does no harm to a prefix that is linked in part or not at all.
void Editor::erase(Link prefix) {
  const Range range = range_of(prefix);

  store(trie_.header().changing, prefix);
  if (Link* last_node = relink(range, cover_of(range))) collapse(*last_node);
  add(trie_.header().generation, 1);
  prefix_pool(trie_).give_back(prefix >> 1);
  store(trie_.header().changing, 0);
}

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
  Link best = previous != 0 ? load(trie_.prefix(previous).cover) : 0;
  seek(root_level(), previous, previous != 0, best);
  return best != 0 ? best : everything;
}

}  // namespace xb::runtime::lpm
