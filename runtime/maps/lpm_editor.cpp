#include "runtime/maps/lpm_editor.hpp"

#include <algorithm>
#include <cerrno>

namespace xb::runtime::lpm {
namespace {

auto node_pool(const Trie& trie) {
  return Pool(trie.header().node_pool, 1, trie.layout.nodes, [&trie](u32 number) -> u32& {
    return trie.node(trie.link_to_node(number, 0)).links[0];
  });
}

void set_digit(Address& address, u32 start, u32 digit) {
  const u32 shift = 64 - kDigitBits - start % 64;
  u64& word = address.words[start / 64];
  word = (word & ~(u64{kFanOut - 1} << shift)) | u64{digit} << shift;
}

}  // namespace

u64 free_bits(u32 length, u32 start, u32 width) {
  const u32 count = start + width - std::clamp(length, start, start + width);
  return count == 64 ? ~u64{0} : (u64{1} << count) - 1;
}

Editor::Editor(const Map& map)
    : lock_(header_of(map).lock),
      is_flat_(is_flat(map)),
      trie_(map, is_flat_),
      visits_left_(2 * trie_.layout.nodes) {
  if (lock_.taken_over()) recover();
}

void Editor::recover() {
  Header& header = trie_.header();
  if (load(header.form) == kFlattening || is_flat_) flatten();
  const Link changing = load(header.changing);
  if (changing != 0 && changing >> 1 != prefix_pool(trie_).next()) {
    // The node at which it stops may be half added or half taken out.
    const Link* node = home_of(range_of(changing)).link_here;
    if (node != nullptr && !is_flat_) end_chains(load(*node), load(*node));
    erase(changing);
  }
  store(header.changing, 0);
  if (const Link replacing = load(header.replacing)) refresh_direct(range_of(replacing));
  store(header.replacing, 0);
}

Editor::Level Editor::top_level() const { return {trie_.top(), 0, kTopBits}; }

Editor::Level Editor::root_level() const { return {trie_.root(), 0, trie_.layout.root_bits}; }

Editor::Level Editor::level_of(Link node) const {
  return {trie_.node(node).links, trie_.start_of(node), kDigitBits};
}

// The level that a prefix belongs to.
Editor::Level Editor::home_of(const Range& range) const {
  if (range.length <= kTopBits && !is_flat_) return top_level();
  Level level = root_level();
  while (range.length > level.start + level.width) {
    Link& place = level.links[range.address.bits(level.start, level.width)];
    const Link link = load(place);
    if (!leads_deeper(link, level) || trie_.start_of(link) >= range.length) break;
    level = level_of(link);
    level.link_here = &place;
  }
  return level;
}

// Every walk follows only such links, and so ends.
bool Editor::leads_deeper(Link link, const Level& level) const {
  return trie_.leads_deeper(link, level.start + level.width);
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

// Where a level's own chain for one index starts.
Link& Editor::chain_at(const Level& level, u32 index) const {
  const Link link = load(level.links[index]);
  return leads_deeper(link, level) ? trie_.rest(link) : level.links[index];
}

// The place in a chain that follows its leading prefixes of more than `length` bits.
Link& Editor::after(Link& chain, u32 length) const {
  Link* place = &chain;
  for (u32 steps = 0; steps < trie_.longest_chain(); ++steps) {
    const Link link = load(*place);
    if (link == 0 || is_node(link) || length_of(link) <= length) break;
    place = &trie_.prefix(link).cover;
  }
  return *place;
}

// What is to follow a new prefix on its chains.
Link Editor::cover_of(const Range& range) const {
  if (range.length == 0) return 0;
  if (is_flat_) {
    const Link cover = trie_.match(range.address, range.length - 1);
    return cover != load(trie_.header().everything) ? cover : 0;
  }
  const Level home = home_of(range);
  return load(after(chain_at(home, range.address.bits(home.start, home.width)), range.length));
}

// A longest prefix under a link of `level`, or 0. It shows the bits that the nodes on the way skip.
Link Editor::sample_below(Link link, const Level& level) const {
  if (!leads_deeper(link, level)) return is_node(link) ? 0 : link;
  while (is_node(link)) {
    const Level below = level_of(link);
    link = 0;
    for (u32 index = 0; index < kFanOut && !is_node(link); ++index) {
      const Link other = load(below.links[index]);
      if (leads_deeper(other, below)) link = other;
      if (other == 0 || is_node(other)) continue;
      if (link == 0 || length_of(other) > length_of(link)) link = other;
    }
  }
  return link;
}

// The first on the chain from `sample` that covers `length` bits of the address, or that is a node
// above bit `start`.
Link Editor::first_cover(Link sample, const Address& address, u32 length, u32 start) const {
  Link link = sample;
  for (u32 steps = 0; link != 0 && steps < trie_.longest_chain(); ++steps) {
    if (is_node(link) ? trie_.start_of(link) < start : covers(link, address, length)) break;
    link = load(is_node(link) ? trie_.rest(link) : trie_.prefix(link).cover);
  }
  return link;
}

// Makes `end` follow the node's own prefixes on each of its chains.
void Editor::end_chains(Link node, Link end) {
  const Level level = level_of(node);
  for (u32 index = 0; index < kFanOut; ++index) {
    store(after(chain_at(level, index), level.start), end);
  }
}

// Puts in a node at bit `start` that leads every address where `place` led it.
bool Editor::split(Link& place, Link sample, u32 start) {
  auto pool = node_pool(trie_);
  const u32 number = pool.next();
  if (number == 0) return false;
  pool.take();
  const Link node = trie_.link_to_node(number, start);
  Address address = range_of(sample).address;
  const u32 own_digit = address.bits(start, kDigitBits);
  if (!is_flat_) store(trie_.rest(node), first_cover(sample, address, start, start));
  for (u32 digit = 0; digit < kFanOut; ++digit) {
    set_digit(address, start, digit);
    store(
        trie_.node(node).links[digit],
        digit == own_digit ? load(place) : first_cover(sample, address, start + kDigitBits, start));
  }
  store(place, node);
  if (!is_flat_) end_chains(node, node);
  return true;
}

// Adds the node at which `range` parts ways with the prefixes around it, if it needs one.
bool Editor::make_way(const Range& range) {
  for (Level level = root_level(); range.length > level.start + level.width;) {
    Link& place = level.links[range.address.bits(level.start, level.width)];
    const Link link = load(place);
    const Link sample = sample_below(link, level);
    if (sample == 0) break;
    const u32 shared = is_node(link) ? trie_.start_of(link) : length_of(sample);
    const u32 agreement = trie_.agreement(trie_.prefix(sample), range.address);
    if (agreement < std::min(shared, range.length)) {
      return split(place, sample, agreement / kDigitBits * kDigitBits);
    }
    if (!leads_deeper(link, level)) break;
    level = level_of(link);
  }
  return true;
}

// A flat trie has a prefix on every chain below it.
template <typename Visit>
void Editor::for_each_place_below(Link& link, const Level& level, u32 length, Visit visit) {
  const Link node = load(link);
  if (!leads_deeper(node, level)) return visit(after(link, length));
  if (visits_left_ == 0) return;
  --visits_left_;
  const Level below = level_of(node);
  for (u32 index = 0; index < kFanOut; ++index) {
    for_each_place_below(below.links[index], below, length, visit);
  }
}

// Visits each place that links to the prefix of `range`, or is to.
template <typename Visit>
void Editor::for_each_place(const Range& range, Visit visit) {
  if (range.length == 0) return visit(trie_.header().everything);
  const Level home = home_of(range);
  const u32 spread = free_bits(range.length, home.start, home.width);
  const u32 first = range.address.bits(home.start, home.width) & ~spread;
  for (u32 index = first; index <= (first | spread); ++index) {
    if (is_flat_) {
      for_each_place_below(home.links[index], home, range.length, visit);
    } else {
      visit(after(chain_at(home, index), range.length));
    }
  }
}

// Takes out a node at which no prefixes part ways any more.
bool Editor::collapse(Link& link) {
  const Link node = load(link);
  const Level level = level_of(node);
  const Link sample = sample_below(node, root_level());
  const Range deepest = range_of(sample);
  Link heir = sample;
  for (u32 index = 0; index < kFanOut; ++index) {
    const Link other = load(level.links[index]);
    if (leads_deeper(other, level)) {
      if (is_node(heir)) return false;
      heir = other;
    } else if (other != 0 && !is_node(other) && !covers(other, deepest.address, deepest.length)) {
      return false;
    }
  }
  if (!is_flat_) end_chains(node, load(trie_.rest(node)));
  store(link, heir);
  return true;
}

int Editor::insert(const Range& range, const void* value) {
  auto pool = prefix_pool(trie_);
  if (pool.taken() >= trie_.map.shape.max_entries) return -ENOSPC;
  const Link link = pool.next() << 1;
  if (link == 0) return -ENOMEM;
  grow_direct();

  // `cover` is the pool's until the prefix is taken, so it is written last.
  Prefix& prefix = trie_.prefix(link);
  store(prefix.length, range.length);
  write_address(prefix, range.address);
  trie_.write_value(trie_.value_of(link), value);
  store(trie_.header().changing, link);
  pool.take();
  if (!make_way(range)) {
    erase(link);
    return -ENOMEM;
  }
  store(prefix.cover, cover_of(range));
  for_each_place(range, [link](Link& place) { store(place, link); });
  refresh_direct(range);
  store(trie_.header().changing, 0);
  return 0;
}

void Editor::replace(Link prefix, const Range& range, const void* value) {
  Prefix& replaced = trie_.prefix(prefix);
  const u32 other_place = load(replaced.current_value) ^ 1;
  add(trie_.header().generation, 1);
  trie_.write_value(trie_.value_of(prefix, other_place), value);
  write_address(replaced, range.address);  // The bits past its length are read back too.
  store(trie_.header().replacing, prefix);
  store(replaced.current_value, other_place);
  refresh_direct(range);
  store(trie_.header().replacing, 0);
}

// Does no harm to a prefix that is linked in part or not at all.
void Editor::erase(Link prefix) {
  const Range range = range_of(prefix);
  const Link cover = load(trie_.prefix(prefix).cover);
  store(trie_.header().changing, prefix);
  for_each_place(range, [prefix, cover](Link& place) {
    if (load(place) == prefix) store(place, cover);
  });
  Link* const link_home = home_of(range).link_here;
  const Link node = link_home != nullptr ? load(*link_home) : 0;
  const bool frees_node = link_home != nullptr && collapse(*link_home);
  refresh_direct(range);

  add(trie_.header().generation, 1);
  if (frees_node) node_pool(trie_).give_back(trie_.node_number(node));
  prefix_pool(trie_).give_back(prefix >> 1);
  store(trie_.header().changing, 0);
}

}  // namespace xb::runtime::lpm
