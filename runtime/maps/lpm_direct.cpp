// Keeps the direct tables of a large IPv4 trie. Each entry is worked out from the trie alone.

#include <algorithm>

#include "runtime/maps/lpm_editor.hpp"
#include "runtime/maps/memory.hpp"

namespace xb::runtime::lpm {
namespace {

// A trie with fewer prefixes fits a core's cache.
constexpr u32 kPrefixesBeforeDirect = kFewestDirectEntries / 2;
// A direct lookup is bound by TLB misses unless the table and the values, which follow it, are in
// huge pages. Those are asked for early, since a write to one that is being made has to wait.
constexpr u32 kPrefixesBeforeHugePages = kPrefixesBeforeDirect / 2;
// Each insertion that builds the tables takes one step, so that none takes long.
constexpr u32 kDirectSteps = 2048;
constexpr u32 kPrefixesPerStep = kPrefixesBeforeDirect / kDirectSteps;

void ask_for_huge_pages(const Trie& trie, u32 prefixes) {
  const Layout& layout = trie.layout;
  const u64 values =
      std::min<u64>(prefixes + kPrefixesBeforeHugePages, layout.prefixes) * layout.value_step;
  const u32 wanted =
      round_up(layout.values_offset - layout.direct_offset + values, kHugePageSize) / kHugePageSize;
  const u32 asked = load(trie.header().huge_pages);
  if (asked >= wanted) return;
  store(trie.header().huge_pages, wanted);
  back_with_huge_pages_soon(trie.memory + layout.direct_offset + asked * kHugePageSize,
                            (wanted - asked) * kHugePageSize);
}

}  // namespace

bool Editor::keeps_direct_tables() const {
  return trie_.layout.suits_direct && !is_flat_ && load(trie_.header().direct_steps) != 0;
}

// The link to the prefixes that are longer than the 24 bits of `block`, or 0 if it has none.
Link Editor::link_below(const Address& block) const {
  Level level = root_level();
  Link link = trie_.root_link(block);
  while (leads_deeper(link, level) && trie_.start_of(link) < kDirectBits) {
    level = level_of(link);
    link = trie_.step_down(link, block);
  }
  const Link sample = sample_below(link, level);
  const bool is_within = sample != 0 && length_of(sample) > kDirectBits &&
                         trie_.agreement(trie_.prefix(sample), block) >= kDirectBits;
  return is_within ? link : 0;
}

u32 Editor::direct_entry_for(const Address& block, u32 bits) const {
  if (const Link below = bits == kDirectBits ? link_below(block) : 0) return below | kGoesDeeper;
  const Link best = trie_.match(block, bits);
  if (best == 0 || (bits > 8 && length_of(best) <= bits - 8)) return 0;
  if (trie_.map.shape.extra == kHoldsNumbers) return load(*at<u32>(trie_.value_of(best), 0));
  const u32 place = load(trie_.prefix(best).current_value) & 1;
  return place * trie_.layout.prefixes + trie_.prefix_number(best);
}

// At most 256 entries depend on one prefix, and their copies in the fallback table.
void Editor::refresh_direct(const Range& range) {
  if (!keeps_direct_tables()) return;
  const u32 bits = std::clamp<u32>(round_up(range.length, 8), 8, kDirectBits);
  const u32 spread = free_bits(range.length, 0, bits);
  const u32 first = range.address.bits(0, bits) & ~spread;
  Address block;
  for (u32 index = first; index <= (first | spread); ++index) {
    block.words[0] = u64{index} << (64 - bits);
    store(trie_.direct_table(bits)[index], direct_entry_for(block, bits));
  }
  if (bits == kDirectBits) return;
  const u32 shift = 16 - bits;
  for (u32 index = first << shift; index < ((first | spread) + 1) << shift; ++index) {
    const u32 longer = load(trie_.direct_table(16)[index]);
    store(trie_.fallback_table()[index],
          longer != 0 ? longer : load(trie_.direct_table(8)[index >> 8]));
  }
}

void Editor::grow_direct() {
  if (!trie_.layout.suits_direct || is_flat_) return;
  Header& header = trie_.header();
  const u32 step = load(header.direct_steps);
  const u32 prefixes = prefix_pool(trie_).taken();
  if (prefixes >= kPrefixesBeforeHugePages) ask_for_huge_pages(trie_, prefixes);
  if (step == 0) {
    // From then on, each change refreshes its own entries.
    if (prefixes >= kPrefixesBeforeDirect) store(header.direct_steps, 1);
    return;
  }

  const u32 part = step - 1;
  if (part >= kDirectSteps) return;
  // Freed numbers are reused first, so none was higher when the tables were begun.
  for (u32 number = 1; number <= kPrefixesPerStep; ++number) {
    refresh_direct(range_of((part * kPrefixesPerStep + number) << 1));
  }
  if (step == kDirectSteps) store(header.form, kDirect);
  store(header.direct_steps, step + 1);
}

}  // namespace xb::runtime::lpm
