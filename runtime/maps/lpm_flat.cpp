// Turns a trie into the form kFlat. Each step may be done again after a writer was killed in it.

#include "runtime/maps/lpm_editor.hpp"

namespace xb::runtime::lpm {

// From the top down, so that a node's `rest` is flat by the time that its chains take it on.
void Editor::flatten_below(Link link, const Level& level) {
  if (!leads_deeper(link, level) || visits_left_ == 0) return;
  --visits_left_;
  end_chains(link, load(trie_.rest(link)));
  const Level below = level_of(link);
  for (u32 index = 0; index < kFanOut; ++index) flatten_below(load(below.links[index]), below);
}

// Copies each prefix that was ever taken, since the free ones link to one another.
void Editor::unpack_prefixes() {
  const Trie flat(trie_.map, true);
  const u32 touched = prefix_pool(trie_).ever_taken();
  for (Link link = 2; link <= touched << 1; link += 2) {
    Prefix& packed = trie_.prefix(link);
    store_words(reinterpret_cast<u8*>(&flat.prefix(link)), &packed, trie_.layout.prefix_step);
    store_words(flat.value_of(link), trie_.value_of(link), trie_.map.shape.value_size);
  }
}

void Editor::flatten() {
  Header& header = trie_.header();
  if (!is_flat_) {
    store(header.form, kFlattening);
    const Level root = root_level();
    for (u32 index = 0; index < 1U << root.width; ++index) {
      const Link shortest = load(trie_.top()[index >> (root.width - kTopBits)]);
      if (shortest == 0 && load(root.links[index]) == 0) continue;
      store(after(chain_at(root, index), kTopBits), shortest);
      flatten_below(load(root.links[index]), root);
    }
    if (trie_.layout.suits_direct) unpack_prefixes();
    store(header.form, kFlat);
    add(header.generation, 1);
    is_flat_ = true;
    trie_.layout = Layout(trie_.map.shape, true);
  }
  for (u32 index = 0; index < 1U << kTopBits; ++index) store(trie_.top()[index], 0);
}

}  // namespace xb::runtime::lpm
