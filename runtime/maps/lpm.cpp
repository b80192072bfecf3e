#include "runtime/maps/lpm.hpp"

#include <cerrno>

#include "runtime/maps/lpm_editor.hpp"

namespace xb::runtime::lpm {
namespace {

// Writers that free prefixes without a pause could keep a long lookup from ever finishing.
constexpr u32 kSearchesBeforeLocking = 64;

template <typename Attempt>
auto undisturbed(const Trie& trie, Attempt attempt) {
  for (u32 searches = 0; searches < kSearchesBeforeLocking; ++searches) {
    const u32 generation = load(trie.header().generation);
    const auto result = attempt();
    if (load(trie.header().generation) == generation) return result;
  }
  const Editor keeps_writers_out(trie);
  return attempt();
}

// False if the key's length is too great.
bool read_range(const Trie& trie, const void* key, Range& range) {
  range.length = read_unaligned<u32>(key);
  trie.read_key(key, range.address);
  return range.length <= trie.layout.address_bits;
}

void write_key(const Trie& trie, Range range, void* key) {
  for (u64& word : range.address.words) word = __builtin_bswap64(word);
  std::memcpy(key, &range.length, sizeof(u32));
  std::memcpy(static_cast<u8*>(key) + sizeof(u32), range.address.words, trie.layout.address_size);
}

}  // namespace

u8* xb_lpm_search(const Map* map, const void* key) {
  const Trie trie(*map);
  return undisturbed(trie, [&] { return try_lookup(trie, key); });
}

int xb_lpm_update(const Map* map, const Update* update) {
  const Trie trie(*map);
  Range range;
  if (update->flags > BPF_EXIST || !read_range(trie, update->key, range)) return -EINVAL;
  Editor editor(trie);
  const Link old = editor.find(range);
  if (old == 0) return update->flags == BPF_EXIST ? -ENOENT : editor.insert(range, update->value);
  if (update->flags == BPF_NOEXIST) return -EEXIST;
  editor.replace(old, range, update->value);
  return 0;
}

int xb_lpm_erase(const Map* map, const void* key) {
  const Trie trie(*map);
  Range range;
  if (!read_range(trie, key, range)) return -EINVAL;
  Editor editor(trie);
  const Link old = editor.find(range);
  if (old == 0) return -ENOENT;
  editor.erase(old);
  return 0;
}

int read(const Map& map, const void* key, void* value) {
  const Trie trie(map);
  return undisturbed(trie, [&] {
    const u8* found = try_lookup(trie, key);
    if (found == nullptr) return -ENOENT;
    load_words(value, found, map.shape.value_size);
    return 0;
  });
}

int next_key(const Map& map, const void* key, void* next) {
  const Trie trie(map);
  Range range;
  Editor editor(trie);
  const Link previous = key != nullptr && read_range(trie, key, range) ? editor.find(range) : 0;
  const Link following = editor.successor(previous);
  if (following == 0) return -ENOENT;
  write_key(trie, editor.range_of(following), next);
  return 0;
}

}  // namespace xb::runtime::lpm
